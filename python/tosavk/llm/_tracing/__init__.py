"""Traces one step of a Hugging Face model to an ONNX graph."""
