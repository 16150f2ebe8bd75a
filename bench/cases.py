"""What the benchmark measures. A case is named WORK-TYPE-SIZES, and any sizes may be asked for."""

import re
from dataclasses import dataclass
from fnmatch import fnmatch

from bench.architectures import ARCHITECTURES, FIXED, HELD_OUT, POOL, Architecture, draw

NUMPY_TYPES = {"fp32": "float32", "fp16": "float16", "int8": "int8"}
STREAMS = ("copy", "pointwise", "transpose", "softmax", "layernorm")
KINDS = {
    **dict.fromkeys(FIXED | POOL | HELD_OUT, "network"),  # Sizes: the batch, and perhaps a side or length.
    "resnet18": "trained",  # The example's export, with its real weights and its known answer.
    "attention": "attention",  # Sizes: the batch, heads, keys and the width of a head.
    "causal": "attention",
    "linear": "product",  # Sizes: M, N and K. The right operand is a constant.
    "matmul": "product",  # The right operand is an input.
    "quantized": "quantized",  # Sizes, here and below: rows and columns.
    **dict.fromkeys(STREAMS, "stream"),
    "latency": "latency",
}


@dataclass(frozen=True)
class Case:
    name: str
    work: str
    dtype: str
    sizes: tuple[int, ...]

    @staticmethod
    def parse(name: str) -> "Case":
        match = re.fullmatch(rf"({'|'.join(KINDS)})-({'|'.join(NUMPY_TYPES)})-b?(\d+(?:x\d+)*)", name)
        if not match:
            raise ValueError(f"no case matches {name!r}; --list shows the usual ones")
        return Case(name, match[1], match[2], tuple(map(int, match[3].split("x"))))

    @property
    def kind(self) -> str:
        return KINDS[self.work]

    @property
    def is_network(self) -> bool:
        return self.kind in ("network", "trained")

    @property
    def is_exported(self) -> bool:
        """Whether PyTorch makes both the graph and the answer."""
        return self.kind in ("network", "attention")

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.work]

    @property
    def size(self) -> int:
        """A network's resolution or length."""
        return self.sizes[1] if len(self.sizes) > 1 else self.architecture.size

    @property
    def repeats(self) -> int:
        """How often one timed call does the work, one after the other, to spread the cost of waiting."""
        if self.kind == "product":
            return 100 if self.sizes[0] * self.sizes[1] <= 1 << 20 else 20
        return 20 if self.kind in ("quantized", "stream", "attention") else 1


LARGE_PRODUCTS = ("4096x4096x4096", "4096x3072x768")
PRODUCTS = (*LARGE_PRODUCTS, "128x3072x768", "128x768x3072", "1x4096x4096")
CLASSIC_NETWORKS = [
    f"{name}-{dtype}-b{batch}"
    for name in ("resnet50", "mobilenetv2", "vit", "bert")
    for dtype in ("fp16", "fp32")
    for batch in (1, 32)
]
FP32_NETWORKS = [name for name in CLASSIC_NETWORKS if "-fp32-" in name]
FP16_NETWORKS = [
    *(name for name in CLASSIC_NETWORKS if "-fp16-" in name),
    "efficientnet_b0-fp16-b3",
    "unet-fp16-b1x256",
    "regnety_800mf-fp16-b8",
    "bert6-fp16-b8x512",
    "llama8-fp16-b1x1024",
    "whisper_tiny-fp16-b1",
    "deit_small-fp16-b8",
    "convnext_tiny-fp16-b8",
    "bert6-fp16-b3x77",
    "resnet50-fp16-b3x200",
]
HELD_OUT_NETWORKS = draw(len(HELD_OUT), 0, HELD_OUT)
ATTENTION = [
    *(
        f"attention-fp16-{sizes}"
        for sizes in ("8x12x512x64", "4x16x1024x64", "2x16x2048x128", "1x16x4096x64")
    ),
    *(f"causal-fp16-{sizes}" for sizes in ("4x16x1024x64", "1x16x4096x128")),
]
INT8_NETWORK = "resnet50-int8-b32"
LINE_READER = "line_reader-fp16-b1"
QUANTIZED = "quantized-fp16-16384x16384"
STREAM_CASES = [f"{work}-fp32-16384x4096" for work in STREAMS]
LATENCY = "latency-fp32-1x16"
LOAD = "resnet50-fp16-b1"
STANDARD = [
    *FP16_NETWORKS,
    *HELD_OUT_NETWORKS,
    *FP32_NETWORKS,
    INT8_NETWORK,
    LINE_READER,
    *ATTENTION,
    *(f"linear-fp16-{sizes}" for sizes in PRODUCTS),
    *(f"linear-{dtype}-{sizes}" for dtype in ("fp32", "int8") for sizes in LARGE_PRODUCTS),
    "matmul-fp16-4096x4096x4096",
    "matmul-fp16-128x3072x768",
    QUANTIZED,
    *STREAM_CASES,
    LATENCY,
]


def select(patterns: list[str]) -> list[Case]:
    """Each pattern picks standard cases as a shell would pick files, or else names a case in full."""
    names: list[str] = []
    for pattern in patterns:
        names += [name for name in STANDARD if fnmatch(name, pattern)] or [pattern]
    return [Case.parse(name) for name in dict.fromkeys(names)]
