"""Turns a PyTorch module into a TOSA graph, through torch.onnx and the ONNX importer."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from .._conversion.comparison import BOUNDS, checking_device, differences, require_match
from .._conversion.files import check_output, scratch_folder
from .._conversion.trials import Trial
from .._progress import step
from .._runtime.device import Device
from .._runtime.info import Limits, open_model, require_weights
from .._runtime.model import Model, load
from .._runtime.scales import Scales
from ..errors import ExportError, InputError, InvalidModelError, LimitError, UnsupportedError

try:
    import onnx_ir as ir
    import torch

    from .capture import Capture
    from .dynamic_shapes import Shapes
    from .signature import DynamicShapes, Inputs
except ModuleNotFoundError as missing:
    raise ImportError(f"exporting needs {missing.name}: install tosavk with its [torch] extra") from missing

# The type in which each kind of graph is given its floating-point inputs.
_INPUT_TYPES = {
    "float32": torch.float32,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "int8": torch.float32,
}


def export(
    module: torch.nn.Module,
    example_inputs: Inputs,
    path: str | os.PathLike[str],
    *,
    dtype: str | torch.dtype = "float32",
    calibration: Iterable[Inputs] | None = None,
    check: bool = True,
    split: bool = False,
    weights: str | None = None,
    limits: Limits | None = None,
) -> None:
    """Writes `module`, in evaluation mode and for the shapes of `example_inputs`, to `path`.

    `example_inputs` is a tensor, a sequence of arguments or a mapping of keyword arguments. `dtype` is
    "float32", "float16", "bfloat16" or "int8". Floating-point inputs and outputs take that type, and int64
    ones become int32. "int8" needs `calibration`, batches like `example_inputs`, and also writes the scales
    of the inputs and outputs to `path` + ".scales.json". With `split`, or past 2 GiB, the large constants go
    to `path` + ".safetensors". `weights` "int8" or "int4" quantizes only the large weights, in blocks.
    A buffer that `forward` updates becomes a variable. `limits` is as in `load`. `module` is left
    unchanged.

    Raises ExportError, and writes nothing, unless the whole module becomes one graph that gives PyTorch's
    results on the example. `check=False` skips that run. Raises InputError rather than replace another tool's
    model or weights.
    """
    kind = _kind(dtype, calibration, weights)
    check_output(path, split)
    with scratch_folder() as folder:
        staged = folder / "model.tosa"
        device = checking_device(limits) if check else None
        graphs = _build(
            module,
            example_inputs,
            kind,
            calibration,
            staged,
            check=device is not None,
            split=split,
            weights=weights,
            limits=limits,
        )
        try:
            for graph in graphs if device else ():
                graph.load(partial(load, device=device), limits)
        except (LimitError, UnsupportedError) as error:
            raise ExportError(f"the device cannot run the graph (check=False skips this): {error}") from error
        open_model(staged, limits=limits).save(path)


def compile(
    module: torch.nn.Module,
    example_inputs: Inputs,
    *,
    dtype: str | torch.dtype = "float32",
    calibration: Iterable[Inputs] | None = None,
    check: bool = True,
    device: Device | str | int | None = None,
    without: str | Iterable[str] | None = None,
    cache: bool | str | os.PathLike[str] = True,
    weights: str | None = None,
    limits: Limits | None = None,
    dynamic_shapes: DynamicShapes | None = None,
) -> Model:
    """Does what `export` and then `load` do, and leaves no file.

    `dynamic_shapes` leaves sizes open, as in torch.export. The check then tries a second shape too. A call
    with shapes for which the trace does not hold raises InputError.
    """
    kind = _kind(dtype, calibration, weights)
    loader = partial(load, device=device, without=without, cache=cache, limits=limits)
    if isinstance(device, Device):
        limits = dict(device._limits)
    if dynamic_shapes is not None:
        if calibration is not None:
            raise InputError('dtype "int8" needs fixed shapes, so it takes no `dynamic_shapes`')
        capture = _capture(module, example_inputs, kind, check, dynamic_shapes)
        return _compile_open(capture, kind, loader, check=check, weights=weights, limits=limits)
    with scratch_folder() as folder:
        path = folder / "model.tosa"
        graphs = _build(
            module,
            example_inputs,
            kind,
            calibration,
            path,
            check=check,
            split=False,
            weights=weights,
            limits=limits,
        )
        for graph in graphs[:-1]:
            graph.load(loader, limits)
        return graphs[-1].load(loader, limits)


def _kind(dtype: str | torch.dtype, calibration: Iterable[Inputs] | None, weights: str | None) -> str:
    require_weights(weights)
    kind = str(dtype).removeprefix("torch.")
    if kind not in _INPUT_TYPES:
        raise InputError(f"dtype must be one of {', '.join(_INPUT_TYPES)}, not {dtype!r}")
    if (kind == "int8") != (calibration is not None):
        raise InputError('dtype "int8" needs calibration batches, and no other dtype takes them')
    if kind == "int8" and weights:
        raise InputError('dtype "int8" quantizes the weights itself, so it takes no `weights`')
    return kind


@dataclass(frozen=True)
class _Graph:
    """A TOSA graph, with inputs and what PyTorch made of them."""

    kind: str
    path: Path
    trials: list[Trial]

    def load(self, loader: Callable[..., Model], limits: Limits | None) -> Model:
        """Loads the graph and holds it to its trials."""
        with step("compiling", mute=False):
            model = loader(open_model(self.path, limits=limits))  # Parsed, since `tune` may outlive the file.
        for trial in self.trials:
            require_match(model, trial, BOUNDS[self.kind], f"PyTorch, in {self.kind}", ExportError)
        model.reset()
        return model


def _capture(
    module: torch.nn.Module,
    inputs: Inputs,
    kind: str,
    check: bool,
    dynamic_shapes: DynamicShapes | None = None,
) -> Capture:
    with step("running PyTorch"):
        capture = Capture(module, inputs, _INPUT_TYPES[kind], dynamic_shapes)
        if check:
            capture.add_varied_run()
    return capture


def _compile_open(
    capture: Capture,
    kind: str,
    loader: Callable[..., Model],
    *,
    check: bool,
    weights: str | None,
    limits: Limits | None,
) -> Model:
    """TOSA files have fixed shapes, so this loads the ONNX model itself."""
    if capture.state:
        raise ExportError(f"`forward` updates {', '.join(capture.state)}, and state needs fixed shapes")
    onnx, trials = capture.to_onnx()
    # The noise of quantizing would hide a small error.
    stages = [(None, kind), (weights, "int8")] if weights and check else [(weights, kind)]
    with scratch_folder() as folder, _refusals_as_export_errors():
        source = _save(onnx, folder)
        for quantized, precision in stages:
            with step("importing"):
                model = loader(open_model(source, dtype=kind, weights=quantized, limits=limits))
            if check:
                _check_shapes(model, precision, capture, trials)
    model._require_shapes = capture.traced.require
    return model


def _check_shapes(model: Model, kind: str, capture: Capture, trials: list[Trial]) -> None:
    """Holds `model` to the trials and to a second shape, and finds which sizes of 0 and 1 it gets right."""
    others = map(capture.trial_at, capture.traced.others())
    for trial in [*trials, *islice(filter(None, others), 1)]:
        shapes = [list(array.shape) for array in trial.inputs]
        require_match(model, trial, BOUNDS[kind], f"PyTorch, in {kind}, at the shapes {shapes}", ExportError)

    def failure(shapes: Shapes) -> str:
        if not (trial := capture.trial_at(shapes)):
            return "PyTorch rejects the example at that size"
        try:
            return "; ".join(differences(model, trial, BOUNDS[kind]))
        except (InputError, InvalidModelError, UnsupportedError) as error:
            return str(error)

    capture.traced.try_small_sizes(failure)


def _save(onnx: ir.Model, folder: Path) -> Path:
    """A file, because one ONNX message cannot hold more than 2 GiB."""
    ir.save(onnx, folder / "model.onnx", external_data="model.data")
    return folder / "model.onnx"


def _build(
    module: torch.nn.Module,
    example_inputs: Inputs,
    kind: str,
    calibration: Iterable[Inputs] | None,
    path: Path,
    *,
    check: bool,
    split: bool,
    weights: str | None,
    limits: Limits | None,
) -> list[_Graph]:
    """The graph that was asked for, written to `path`, after any other that a check needs, beside it."""
    capture = _capture(module, example_inputs, kind, check)
    if capture.state and calibration is not None:
        raise ExportError(f'`forward` updates {", ".join(capture.state)}, and dtype "int8" keeps no state')
    onnx, trials = capture.to_onnx()
    sides = (
        [value.name for value in side][len(side) - len(capture.state) :]
        for side in (onnx.graph.inputs, onnx.graph.outputs)
    )
    state = list(zip(*sides, strict=True))
    trials = trials if check else []

    with scratch_folder() as folder:
        source = _save(onnx, folder)
        write = partial(_import, source, limits=limits)
        if calibration is None:
            write(path, kind, split=split, weights=weights, state=state)
            if not (weights and check):
                return [_Graph(kind, path, trials)]
            # The noise of quantizing would hide a small error.
            exact = _Graph(kind, path.with_name("floats.tosa"), trials)
            write(exact.path, kind, split=False, state=state)
            return [exact, _Graph("int8", path, trials)]
        # First in FP32, whose refusals bear the user's source lines, and whose errors no noise hides.
        floats = _Graph("float32", path.with_name("floats.tosa"), trials)
        write(floats.path, None, split=False)
        with step("calibrating"):
            from .calibration import quantize  # ONNX Runtime is slow to import.

            scales = quantize(onnx, capture.batches(calibration), source)
        write(path, None, split=split, scales=scales)
    integers = _Graph(kind, path, trials[:1])
    return [floats, integers] if check else [integers]


def _import(
    source: Path,
    path: Path,
    dtype: str | None,
    *,
    split: bool,
    weights: str | None = None,
    state: Sequence[tuple[str, str]] = (),
    scales: tuple[Scales, Scales] | None = None,
    limits: Limits | None = None,
) -> None:
    with step("importing"), _refusals_as_export_errors():
        model = open_model(source, dtype=dtype, split=split, weights=weights, state=state, limits=limits)
        (model.with_scales(*scales) if scales else model).save(path)


@contextmanager
def _refusals_as_export_errors() -> Iterator[None]:
    try:
        yield
    except (InvalidModelError, LimitError, UnsupportedError) as error:
        raise ExportError(str(error)) from error
