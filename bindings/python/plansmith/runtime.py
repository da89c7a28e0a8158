"""The `runtime` module."""
