"""Exports a stream's network with dynamic dimensions, by PyTorch's exporter with its defaults."""

import sys
from pathlib import Path
from typing import Any

import torch

from bench import networks
from bench.architectures import SIZE
from bench.cases import Case
from bench.streams import t5
from bench.streams.catalog import STREAMS
from examples.cases import CACHE, new_case

_TEXT = {0: "batch", 1: "length"}


def _write(network: torch.nn.Module, inputs: list[Any], axes: list[Any], path: Path) -> None:
    """Tracing takes a size of 1 for a constant, so no dynamic axis of `inputs` has it."""
    options: dict[str, Any] = {"dynamic_shapes": tuple(axes)}
    if any(isinstance(layer, torch.nn.LSTM) for layer in network.modules()):
        # In PyTorch 2.11, only the older exporter leaves an LSTM's length open.
        options = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": axes[0]}}
    torch.onnx.export(network, tuple(inputs), path, verbose=False, **options)


def _text(length: int = 19) -> list[torch.Tensor]:
    return [torch.ones(2, length, dtype=torch.int64) for _ in ("ids", "mask")]


def _export_t5(folder: Path) -> None:
    encoder, decoder = (stack.eval().requires_grad_(False) for stack in (t5.Encoder(), t5.Decoder()))
    for stack in encoder, decoder:
        networks.seed(stack)
        for name, weight in stack.named_parameters():
            if "queries" in name:  # T5 does not scale its scores, and starts with smaller weights instead.
                weight /= (t5.WIDTH // t5.HEADS) ** 0.5
    ids, mask = _text()
    _write(encoder, [ids, mask], [_TEXT, _TEXT], folder / "encoder.onnx")
    encoded = [rows.contiguous() for rows in encoder(ids, mask)]
    past = [rows[:, :, :5].contiguous() for rows in encoded]
    axes = [{0: "batch", 2: name} for name in ("past_length", "length") for _ in encoded]
    inputs = [ids[:, :1].contiguous(), mask, past + encoded]
    _write(decoder, inputs, [{0: "batch"}, _TEXT, axes], folder / "decoder.onnx")


def _export_network(name: str, folder: Path) -> None:
    case = Case.parse(f"{name}-fp32-b2")
    architecture = case.architecture
    if architecture.takes == "floats":
        sides = [axis for axis, size in enumerate(architecture.shape, 1) if size == SIZE]
        names = {axis: f"size_{axis}" for axis in sides if not architecture.size_setting}
        inputs = [torch.zeros(2, *(case.size if size == SIZE else size for size in architecture.shape))]
        axes = [{0: "batch"} | names]
    else:
        inputs, axes = _text(), [_TEXT, _TEXT]
    _write(networks.build(case), inputs, axes, folder / "model.onnx")


if __name__ == "__main__":
    stream = STREAMS[sys.argv[1]]
    with new_case(str(stream.files[0].parent.relative_to(CACHE))) as staged, torch.no_grad():
        _export_t5(staged) if stream.network == "t5" else _export_network(stream.network, staged)
