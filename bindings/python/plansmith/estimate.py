"""The `estimate` module."""
