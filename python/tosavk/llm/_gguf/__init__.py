"""Reads GGUF files. It needs the gguf package."""
