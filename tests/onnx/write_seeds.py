"""Writes small models into the given folder, for the fuzzer to start from."""

import sys
from pathlib import Path

import numpy as np

from tests.onnx import node_cases, open_cases, quantized_checks, random_checks, stages_checks


def models():
    for kind in random_checks.KINDS:
        yield from (kind(np.random.default_rng(seed))[0] for seed in range(4))
    yield from (quantized_checks.pattern(nodes, "int8") for nodes in quantized_checks.PATTERNS.values())
    yield from map(stages_checks.file_of, stages_checks.CASES)
    yield from (case.file() for case in open_cases.CASES.values())
    for case in node_cases.one_of_each(node_cases.collect()):
        for as_constants in False, True:
            try:
                yield node_cases.importable(case, as_constants)[0]
            except node_cases.REFUSED:
                continue


if __name__ == "__main__":
    for index, model in enumerate(models()):
        Path(sys.argv[1], f"seed{index}.onnx").write_bytes(model)
