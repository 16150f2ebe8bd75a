"""Modules that are easy to translate wrongly come out right."""

import pytest
import torch
import tosavk

from tests.models.judging import assert_close, expected_arrays, run
from tests.models.modules import MODULES


@pytest.mark.parametrize("name", MODULES)
def test_module(name):
    torch.manual_seed(0)
    module, example, inputs = MODULES[name]()
    assert_close(run(tosavk.compile(module, example), inputs), expected_arrays(module, inputs), rtol=1e-4)
