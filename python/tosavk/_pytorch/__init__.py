"""Exports PyTorch modules. It needs the [torch] extra."""
