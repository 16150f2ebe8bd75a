"""The example for Ray Data loses no row when a worker dies."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PYTHON = [ROOT / "dev", "python", ROOT / "examples/ray/requirements.txt"]
# A cluster has no passwords, so this one gets a network that is only its own loopback.
CONFINED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
DOWNLOAD = """
from huggingface_hub import constants, hf_hub_download
for name in "onnx/model.onnx", "tokenizer.json":
    print(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))
print(constants.HF_HUB_CACHE)
"""
# One text at a time, so with no padding.
ORACLE = """
import sys, numpy as np, onnxruntime, tokenizers
session, tokenizer = onnxruntime.InferenceSession(sys.argv[1]), tokenizers.Tokenizer.from_file(sys.argv[2])
tokenizer.no_padding()
rows = np.load("rows.npz")
for text, vector in zip(rows["texts"], rows["vectors"], strict=True):
    ids = np.array([tokenizer.encode(str(text)).ids])
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = session.run(None, feeds)[0][0].mean(axis=0)
    np.testing.assert_allclose(vector, mean / np.linalg.norm(mean), atol=1e-4)
"""


@pytest.mark.full
def test_a_killed_worker_loses_no_row(tmp_path):
    model, tokenizer, hub = subprocess.check_output([*PYTHON, "-c", DOWNLOAD], text=True).splitlines()
    texts = [f"{'very ' * (i % 3)}good {i}" for i in range(16 * 16)]
    (tmp_path / "texts").mkdir()
    for part in range(16):
        (tmp_path / f"texts/{part}.txt").write_text("\n".join(texts[part::16]))
    # Without this file in its home, Ray asks the clouds' metadata servers where it is.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0")
    environment = os.environ | {
        "HOME": str(tmp_path),
        "HF_HUB_CACHE": hub,
        "HF_HUB_OFFLINE": "1",
        "RAY_worker_niceness": "0",  # Or they starve on a busy machine.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray to loopback.
    }
    driver = [Path(__file__).with_name("kill_a_worker.py"), tmp_path / "texts", tmp_path / "output"]
    subprocess.run([*CONFINED, *PYTHON, *driver], cwd=tmp_path, env=environment, check=True, timeout=1200)

    assert sorted(np.load(tmp_path / "rows.npz")["texts"]) == sorted(texts)
    judge = [ROOT / "dev", "python", ROOT / "examples/requirements.txt", "-c", ORACLE, model, tokenizer]
    subprocess.run(judge, cwd=tmp_path, check=True)
