"""The `memory` module."""
