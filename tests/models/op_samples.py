"""Seeded samples of PyTorch's own operator database, as modules."""

import itertools
import random
import re
import zlib

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from tests.models.modules import Function

# How many samples of each operator to take in each type.
SHARES = {torch.float32: 2, torch.int64: 1}
CANDIDATES = 40  # Some operators have thousands.

# These give memory that was never written, or random bits that may pass the export's check by chance.
OPERATORS = {op.full_name: op for op in op_db if not re.search("empty|resize_|bernoulli", op.name)}


def drawn(op, dtype, seed):
    """Each sample as its flat arguments and their structure."""
    torch.manual_seed(seed)
    random.seed(0)
    samples = itertools.islice(op.sample_inputs("cpu", dtype, set_seed=False), CANDIDATES)
    return [pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs)) for sample in samples]


def outline(leaves):
    return [(leaf.shape, leaf.dtype) if torch.is_tensor(leaf) else repr(leaf) for leaf in leaves]


def as_module(op, leaves, structure):
    def function(*tensors):
        given = iter(tensors)
        arguments, keywords = structure.unflatten([next(given) if torch.is_tensor(x) else x for x in leaves])
        return op(*arguments, **keywords)

    return Function(function)


def samples(name, seed=0):
    """Names, modules, examples and other inputs: a second draw, where that differs only in its values."""
    op = OPERATORS[name]
    for dtype, share in SHARES.items():
        if not op.supports_dtype(dtype, "cpu"):
            continue
        first, second = drawn(op, dtype, 2 * seed), drawn(op, dtype, 2 * seed + 1)
        usable = []
        for index, ((leaves, structure), (others, _)) in enumerate(zip(first, second, strict=False)):
            others = others if outline(others) == outline(leaves) else leaves
            example, other = (tuple(filter(torch.is_tensor, each)) for each in (leaves, others))
            # TOSA has neither empty nor sparse tensors.
            if example and all(t.layout == torch.strided and t.numel() for t in example):
                label = f"{name}-{str(dtype).removeprefix('torch.')}-{index}"
                usable.append((label, as_module(op, leaves, structure), example, other))
        yield from random.Random(zlib.crc32(name.encode()) + seed).sample(usable, min(share, len(usable)))
