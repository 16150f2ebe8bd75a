"""Converts TFLite models. It needs the [tflite] extra."""
