"""Each sample of PyTorch's operator database is right on other values than the example's, or is refused."""

import copy
import functools
import multiprocessing
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
import tosavk
from torch.onnx._internal.exporter._registration import ONNXRegistry

from tests.models.judging import assert_close, expected_arrays, run
from tests.models.op_samples import OPERATORS, samples

SEED = int(os.environ.get("TOSAVK_OP_DB_SEED", 0))


def prepare_worker():
    """torch.onnx builds its table of operators for each export, which would be most of the time here."""
    build = functools.cache(ONNXRegistry.from_torchlib)

    def from_torchlib(opset_version):
        registry = copy.copy(build(opset_version))
        registry.functions = {key: list(value) for key, value in registry.functions.items()}
        return registry

    ONNXRegistry.from_torchlib = staticmethod(from_torchlib)
    torch.set_num_threads(1)


def raises(function, *arguments):
    try:
        function(*arguments)
    except Exception:
        return True
    return False


def verdict(module, example, other):
    if raises(expected_arrays, module, example) or raises(expected_arrays, module, other):
        return "not a sample: PyTorch itself fails", ""
    try:
        model = tosavk.compile(module, example)
    except tosavk.ExportError as error:
        return "refused by the check" if "does not match" in str(error) else "refused by name", error
    except Exception as error:
        untraceable = raises(torch.export.export, module, example)
        return "refused by torch.export" if untraceable else "wrong", repr(error)
    expected = expected_arrays(module, other)
    if any(x.dtype == np.int64 and (x != x.astype(np.int32)).any() for x in expected):
        return ("past 32 bits on the other values", "") if raises(run, model, other) else ("wrong", "wraps")
    try:
        assert_close(run(model, other), expected, rtol=1e-3)
    except (AssertionError, ValueError) as error:
        return "wrong", error
    return "right", ""


def judge(name):
    found = ((label, *verdict(*sample)) for label, *sample in samples(name, SEED))
    return [(kind, f"{label}: {' '.join(str(detail).split())[:400]}") for label, kind, detail in found]


def test_each_sample_is_right_or_refused():
    verdicts = defaultdict(list)
    with ProcessPoolExecutor(None, multiprocessing.get_context("spawn"), prepare_worker) as pool:
        for found in pool.map(judge, OPERATORS):
            for kind, detail in found:
                verdicts[kind].append(detail)
    print({kind: len(details) for kind, details in verdicts.items()})
    assert verdicts["wrong"] == []
    assert len(verdicts["right"]) >= 1000
