"""Generates text with a converted model. It needs no PyTorch."""
