"""Fits the constants of the LLM estimates. scripts/fit runs it."""
