"""The `tuning` module."""
