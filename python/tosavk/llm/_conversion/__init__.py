"""Converts a language model's weights, and checks the result against PyTorch."""
