"""The `checkpoint` module."""
