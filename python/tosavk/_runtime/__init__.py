"""Loads models and runs them. It needs only NumPy and the native module."""
