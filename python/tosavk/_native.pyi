from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

_Scales: TypeAlias = Sequence[tuple[float, int] | None]
_Limits: TypeAlias = Sequence[tuple[str, int]]
_Bytes: TypeAlias = NDArray[np.uint8]
_Array: TypeAlias = tuple[str, Sequence[int], _Bytes]
_Inputs: TypeAlias = list[tuple[str, _Array | Tensor]]

class _Environment(TypedDict):
    device: str
    without: str
    cache: bytes

class _Device(TypedDict):
    index: int
    name: str
    driver: str
    type: str
    features: list[str]

class _Port(TypedDict):
    name: str
    device_type: str
    host_type: str
    shape: list[int | str | None] | None
    scale: tuple[float, int] | None

class _Graph(TypedDict):
    operators: dict[str, int]
    target: str
    variables: list[Port]

class _Dispatch(TypedDict):
    kernel: int
    family: str
    matrix_units: bool
    label: str

class _Dimension(TypedDict):
    symbol: str
    name: str
    least: int
    most: int
    equals: str
    cause: str

class _Guard(TypedDict):
    condition: str
    cause: str

class _Plan(TypedDict):
    dispatches: list[_Dispatch]
    dimensions: list[_Dimension]
    guards: list[_Guard]
    fallbacks: list[str]
    arena_bytes: int
    peak_live_bytes: int
    constant_bytes: int
    kernels_compiled: int
    kernels_from_cache: int
    shared_bytes: int
    uploaded_bytes: int

class _CompileCounts(TypedDict):
    classes: int
    fixed_shapes: int
    evaluations: int
    kernels_compiled: int
    kernels_from_cache: int

class _TuneReport(TypedDict):
    candidates: int
    rejected: int
    improved: int
    before_us: float
    after_us: float
    store: bytes

__version__: str
SCALE_UNIT: float

def compare(
    actual: _Array, expected: _Array, single: float, flips: int, slack: float, zero_point: float, /
) -> Difference: ...
def last_change(path: bytes) -> int: ...
def check_output(path: bytes, split: bool, sources: Sequence[bytes], /) -> None: ...
def devices(without: str, /) -> list[_Device]: ...
def environment() -> _Environment: ...
def mark_types(tosa: bytes, inputs: Sequence[str | None], outputs: Sequence[str | None], /) -> bytes: ...
def quantize_rows(
    matrix: _Array, importance: NDArray[np.float32], bits: int, block: int, /, *arrays: NDArray[Any]
) -> bool: ...
def save(model: Model, path: bytes, /) -> None: ...
def with_scales(model: Model, inputs: _Scales, outputs: _Scales, /) -> Model: ...
def view_dlpack(array: object) -> tuple[NDArray[Any], int]: ...

class Port:
    def __init__(self, dtype: str, shape: Sequence[int], /) -> None: ...
    def describe(self) -> _Port: ...

class Model:
    @staticmethod
    def open(
        path: bytes,
        data: _Bytes | None,
        target: str | None,
        dtype: str,
        keep_types: bool,
        shapes: Sequence[tuple[str, Sequence[int]]],
        split: bool,
        weights: str,
        state: Sequence[tuple[str, str]],
        limits: _Limits,
        seed: int | None,
        overrides: Sequence[str],
        only_loads: bool,
    ) -> Model: ...
    def optional_inputs(self) -> list[Port]: ...
    def metadata(self) -> dict[str, str]: ...
    def ports(self) -> tuple[list[Port], list[Port]]: ...
    def describe(self) -> _Graph: ...

class ScratchFolder:
    @staticmethod
    def make(parent: bytes, /) -> ScratchFolder: ...
    def path(self) -> bytes: ...
    def remove(self) -> None: ...

class Device:
    @staticmethod
    def open(
        choice: str, without: str, cache: bytes, validate: bool, poison: bool, limits: _Limits
    ) -> Device: ...
    def describe(self) -> _Device: ...
    def validation_messages(self) -> list[str]: ...
    def memory_bytes(self) -> tuple[int, int]: ...
    def capacity(self, limits: _Limits) -> tuple[int, int]: ...
    def allocate(self, port: Port, /) -> Tensor: ...
    def load(self, model: Model, /) -> Session: ...

class Tensor:
    def port(self) -> Port: ...
    def write(self, array: _Array, what: str, /) -> None: ...
    def read(self, dtype: str, data: _Bytes, /) -> None: ...

class Submission:
    def done(self) -> bool: ...
    def finish(self, timeout: int, /) -> None: ...
    def stop(self) -> None: ...
    def outputs(self) -> list[Tensor]: ...
    def result_types(self) -> list[tuple[str, list[int]]]: ...
    def read_all(self, arrays: list[tuple[str, _Bytes]], /) -> None: ...
    def read(self, output: int, dtype: str, data: _Bytes, /) -> None: ...

class Session:
    def ports(self) -> tuple[list[Port], list[Port]]: ...
    def load_sharing(self, model: Model, /) -> Session: ...
    def plan(self) -> _Plan | None: ...
    def compile_counts(self) -> _CompileCounts: ...
    def reset(self) -> None: ...
    def start(self, inputs: _Inputs, timeout: int, /) -> Submission: ...
    def execute(
        self, inputs: _Inputs, timeout: int, is_cancelled: Callable[[], bool] | None = None
    ) -> Submission: ...
    def profile(self, inputs: _Inputs, /) -> tuple[_Plan, list[tuple[int, int]]]: ...
    def tune(
        self, model: Model, inputs: _Inputs, seconds: float, show: Callable[[float], object], /
    ) -> _TuneReport: ...

class Difference:
    @property
    def mismatches(self) -> int: ...
    @property
    def not_finite(self) -> int: ...
    @property
    def first_not_finite(self) -> int: ...
    @property
    def max_error_at(self) -> int: ...
    @property
    def rms_relative(self) -> float: ...
    @property
    def max_relative(self) -> float: ...
    @property
    def max_relative_at(self) -> int: ...
    @property
    def over_single(self) -> int: ...

class Sampler:
    def __init__(
        self, temperature: float, top_k: int, top_p: float, min_p: float, penalty: float, seed: int, /
    ) -> None: ...
    def penalize(self, token: int, /) -> None: ...
    def bias(self, token: int, bias: float, /) -> None: ...
    def choose(self, logits: _Array, biases: list[tuple[int, float]], /) -> int | None: ...
