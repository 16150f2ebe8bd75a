"""Files that one system converts, on the others."""

import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
# The constants of the second half are computed while converting, by each system's own C library.
GRAPH = """
(float[4, 64] x) => (float[4, 64] y) {
    product = MatMul(x, w)
    normed = LayerNormalization(product, scale)
    angles = Exp(scale)
    waves = Sin(angles)
    y = Mul(normed, waves)
}"""
# The options of a conversion, and how far its results may be from ONNX Runtime's.
CONVERSIONS = [
    ([], 1e-4),
    (["--split"], 1e-4),
    (["--dtype", "float16"], 0.02),
    (["--weights", "int8", "--split"], 0.1),
]


def on_this_system(*arguments, cwd):
    subprocess.run(["tosavk", *arguments], cwd=cwd, check=True)


def check_exchange(elsewhere, folder):
    """`elsewhere` runs the command line as `on_this_system` does."""
    write = [ROOT / "dev", "python", "tests/onnx/requirements.txt", "-m", __name__, folder]
    subprocess.run(write, cwd=ROOT, check=True)
    for options, tolerance in CONVERSIONS:
        written, given = [], "x16.npy" if "float16" in options else "x.npy"
        for converter, runner in itertools.permutations([on_this_system, elsewhere]):
            converter("convert", "m.onnx", "new/m.tosa", *options, cwd=folder)
            written.append({path.name: path.read_bytes() for path in (folder / "new").iterdir()})
            runner("run", "new/m.tosa", "-i", given, "-o", "new", cwd=folder)
            actual = np.load(folder / "new/output_0.npy")
            np.testing.assert_allclose(actual, np.load(folder / "y.npy"), rtol=0, atol=tolerance)
            shutil.rmtree(folder / "new")
        # So any two other systems can run each other's files too.
        assert written[0] == written[1]


def write_source(folder):
    from tests.onnx.graphs import normal, oracle, parse

    rng = np.random.default_rng(0)
    file, x = parse(GRAPH, w=normal(rng, 64, 64), scale=normal(rng, 64) / 2), normal(rng, 4, 64)
    (folder / "m.onnx").write_bytes(file)
    np.save(folder / "x.npy", x)
    np.save(folder / "x16.npy", x.astype("f2"))
    np.save(folder / "y.npy", oracle(file, {"x": x})[0])


if __name__ == "__main__":
    write_source(Path(sys.argv[1]))
