"""Python in a guest under QEMU, which has this environment's packages and no Vulkan."""

import importlib.util
import json
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from examples.vm.machine import Machine
from tests.llm.test_decoding import FOLDER, GREEDY
from tests.onnx.graphs import oracle
from tests.onnx.published_checks import distance, minilm
from tests.samples.operands import FLOATS, SCALED_RESULT, scaled_model
from tests.vm.test_guest import PATIENT, saved

pytestmark = pytest.mark.full

SHAPES = [(1, 9), (1, 17), (1, 32), (1, 12), (2, 20), (3, 11), (4, 31), (1, 40), (1, 77), (1, 128)]
UNNEEDED = {"site-packages", "test", "tests", "idlelib", "ensurepip", "tkinter", "transformers"}


def files_of(folder, place):
    """Python's folders may be links."""
    files = {}
    for path in folder.iterdir():
        if path.is_file() and path.suffix != ".a":
            files[f"{place}/{path.name}"] = path
        elif path.is_dir() and path.name not in UNNEEDED | {"bin"}:
            files |= files_of(path, f"{place}/{path.name}")
    return files


def python_with(*packages):
    library = f"/lib/python{sysconfig.get_python_version()}"
    files = {"/bin/python": Path(sys.executable).resolve()}
    files |= files_of(Path(sysconfig.get_path("stdlib")), library)
    for package in packages:
        folder = Path(importlib.util.find_spec(package).submodule_search_locations[0])
        for each in filter(Path.exists, [folder, folder.with_name(f"{package}.libs")]):
            files |= files_of(each, f"{library}/site-packages/{each.name}")
    binaries = [path.resolve() for name, path in files.items() if name.endswith((".so", "/bin/python"))]
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    needed = map(Path, re.findall(r"(/\S+) \(0x", listing))
    return files | {f"/lib64/{path.name}": path for path in needed if path.parent.suffix != ".libs"}


def sentence(batch, tokens):
    mask = (np.arange(tokens) < tokens - np.arange(batch)[:, None]).astype("i8")
    ids = np.random.default_rng(tokens).integers(1000, 30000, mask.shape)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def test_each_front_end_runs(samples, tmp_path):
    files = python_with("numpy", "ml_dtypes", "onnxruntime", "tosavk") | files_of(FOLDER, "llama")
    files |= {path.name: path for path in tmp_path.glob(f"{scaled_model(samples, tmp_path).name}*")}
    files |= saved(tmp_path, floats=FLOATS)
    files |= {"minilm.onnx": Path(minilm("model.onnx")), "job.py": Path(__file__).with_name("python_job.py")}
    sentences = [sentence(*shape) for shape in SHAPES]
    for index, inputs in enumerate(sentences):
        files[f"sentence_{index}.npz"] = tmp_path / f"sentence_{index}.npz"
        np.savez(files[f"sentence_{index}.npz"], **inputs)
    assert not any("libvulkan" in name for name in files)

    with Machine("PYTHONHOME=/ LD_LIBRARY_PATH=/lib64 python job.py", files, PATIENT) as machine:
        out = machine.finish()
        for way in "directly", "onnxruntime":
            errors = [
                distance([np.load(out / f"{way}_{index}.npy")], oracle(minilm("model.onnx"), inputs))
                for index, inputs in enumerate(sentences)
            ]
            print(f"{way}, MiniLM is off by at most {max(errors):.2g}")
            assert max(errors) < 1e-4
        facts = json.loads((out / "facts.json").read_text())
        assert facts == {"classes": 3, "evaluations": 7, "tokens": GREEDY[:32]}
        assert_array_equal(np.load(out / "floats.npy"), SCALED_RESULT, strict=True)
