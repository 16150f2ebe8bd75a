"""Runs examples/ray/embed.py on a new cluster, kills an actor midway, and saves the rows as rows.npz."""

import runpy
import sys
import threading
import time
from pathlib import Path

import numpy as np
import ray

import psutil  # isort: skip (Ray brings it.)

EXAMPLE = Path(__file__).parents[2] / "examples/ray/embed.py"
output = Path(sys.argv[2])
files_at_kill = []


def kill_an_actor():
    while not list(output.glob("*.parquet")):
        time.sleep(0.05)
    workers = psutil.Process().children(recursive=True)
    next(worker for worker in workers if "Embedder" in " ".join(worker.cmdline())).kill()
    files_at_kill.append(len(list(output.glob("*.parquet"))))


ray.init(address="local", num_cpus=4, num_gpus=2, include_dashboard=False, object_store_memory=2**28)
threading.Thread(target=kill_an_actor, daemon=True).start()
runpy.run_path(str(EXAMPLE), run_name="__main__")
assert files_at_kill[0] < len(list(output.glob("*.parquet")))
rows = ray.data.read_parquet(str(output)).take_all()
np.savez("rows.npz", texts=[row["text"] for row in rows], vectors=[row["embedding"] for row in rows])
