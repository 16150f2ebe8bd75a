"""What PyTorch gives, in the form in which a loaded model gives it."""

import numpy as np
import torch
from torch.utils import _pytree as pytree

from bench import operands


@torch.no_grad()
def call(module, inputs):
    return module(**inputs) if isinstance(inputs, dict) else module(*inputs)


def expected_arrays(module, inputs):
    results = pytree.tree_leaves(call(module, pytree.tree_map(torch.clone, inputs)))
    numbers = [torch.as_tensor(x) for x in results if isinstance(x, torch.Tensor | bool | int | float)]
    reals = [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in numbers]
    return [(x.float() if x.is_floating_point() else x).numpy() for x in reals]


def run(model, inputs, floats=torch.float32):
    def given(x):
        x = torch.view_as_real(x) if x.is_complex() else x
        return x.to(floats) if x.is_floating_point() else x

    return call(model.run, pytree.tree_map(given, inputs))


def relative_error(result, expected):
    assert result.shape == expected.shape
    return operands.relative_error(result, expected)


def worst_error(model, module, inputs, floats=torch.float32):
    pairs = zip(run(model, inputs, floats), expected_arrays(module, inputs), strict=True)
    return np.max([relative_error(*pair) for pair in pairs])


def assert_close(results, expected, rtol):
    """Value by value. Floats may also be off by a few roundings of the largest one."""
    for result, wanted in zip(results, expected, strict=True):
        assert result.shape == wanted.shape
        if wanted.dtype.kind == "f":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(result, wanted, rtol, atol=rtol * largest / 100)
        else:
            np.testing.assert_array_equal(result, wanted)
