"""Checkpoints that were published in a narrow float. transformers widens each tensor as it is read."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from ...errors import UnsupportedError

_METHODS = ("fp8", "mxfp4")


@contextmanager
def widening(source: str, config: Any) -> Iterator[Any]:
    """Gives the configuration for `from_pretrained`."""
    config = copy.deepcopy(config)
    for part in config, config.get_text_config(decoder=True):
        if quantization := getattr(part, "quantization_config", None):
            if (method := quantization.get("quant_method")) not in _METHODS:
                raise UnsupportedError(
                    f"{source} is quantized with {method!r}; load the original, or a GGUF file"
                )
            quantization["dequantize"] = True
    # It asks for that package even where it only widens.
    with mock.patch("transformers.quantizers.quantizer_finegrained_fp8.is_accelerate_available"):
        yield config
