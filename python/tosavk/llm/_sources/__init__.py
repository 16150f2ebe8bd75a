"""Finds a language model's files, and reads its weights."""
