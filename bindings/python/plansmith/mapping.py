"""The `mapping` module."""
