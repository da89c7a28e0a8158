"""The `placement` module."""
