"""Stage 1: writes a suite of cases with the reference model's results, unless the folder has it already.

./dev python tests/oracle/requirements.txt tests/oracle/generate.py sample build/oracle/sample
"""

import argparse
import hashlib
import json
import os
import shutil
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import arm
import arm_cases
import numpy as np
from graph import EPSILON, NUMPY, Graph
from random_graphs import Grower
from scenarios import SCENARIOS, UNJUDGED

HERE = Path(__file__).parent
SOURCES = "requirements.txt arm.py arm_cases.py generate.py graph.py random_graphs.py scenarios.py"
SUITES = {"sample": (arm_cases.SAMPLE, range(100)), "full": (arm_cases.FULL, range(100, 600))}


def from_arm(recipe, seed, folder):
    index = {}
    for case in arm_cases.write(recipe, folder, seed):
        desc = arm.describe(case)
        if desc["expected_failure"]:
            index[case] = {"error": desc["test_details"]["ERRORIF"]}
            continue
        done = arm.reference(case, "exact")
        if done.returncode != arm.VALID:
            raise RuntimeError(f"the reference model fails on {case}: {done.stderr}")
        index[case] = {"rows": arm.rows(case)} | (
            {"unsupported": "is a shape"} if arm.has_shape_at_boundary(case) else {}
        )
    return index


def expect(case):
    """Gives each output of a graph of ours the error that it may have. False if that would be too lax.

    Rounded floats may miss the fp64 result by four times as much as the reference model does when it rounds
    after every operator, and by eight units of the narrowest type on their way.
    """
    if any(
        arm.reference(case, folder, folder == "exact").returncode != arm.VALID
        for folder in ("exact", "rounded")
    ):
        return False
    tolerances = []
    for index, (type, epsilon) in enumerate(json.loads((case / "outputs.json").read_text())):
        exact = np.load(case / f"exact/output-{index}.npy").astype(np.float64)
        rounded = np.load(case / f"rounded/output-{index}.npy")
        rounded = (rounded.view(NUMPY[type]) if type in EPSILON else rounded).astype(np.float64)
        if not np.isfinite([exact, rounded]).all():
            return False
        miss, scale = np.abs(rounded - exact).max(), max(1, np.abs(exact).max())
        if miss > 8 * epsilon * scale:
            return False
        tolerances.append(4 * miss + 8 * epsilon * scale)
    (case / "tolerances.json").write_text(json.dumps(tolerances))
    return True


def from_scenarios(folder):
    index = {}
    for name, build in (SCENARIOS | UNJUDGED).items():
        graph = Graph()
        graph.save(folder / name, build(graph))
        if name in UNJUDGED:
            continue
        if not expect(folder / name):
            raise RuntimeError(
                f"the reference model fails on {name}: {arm.reference(folder / name, 'exact').stderr}"
            )
        index[folder / name] = {"rows": arm.rows(folder / name)}
        if len(graph.serializer.regions) > 1:
            twin, graph = shutil.copytree(folder / name, folder / f"{name}_captures"), Graph(captures=True)
            graph.save(twin, build(graph))
            index[twin] = {}
    return index


def from_seeds(seeds, folder):
    index = {}
    for seed in seeds:
        case = folder / f"graph_{seed}"
        # Some overflow an integer, or lose their precision to cancellation.
        for attempt in range(100):
            shutil.rmtree(case, ignore_errors=True)
            grower = Grower(seed * 100 + attempt)
            if outputs := grower.grow():
                grower.g.save(case, outputs)
                if expect(case):
                    break
        else:
            raise RuntimeError(f"seed {seed} gives no graph that the reference model can run")
        index[case] = {}
    return index


def generate(suite, folder):
    digest = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in SOURCES.split()) + suite.encode())
    stamp = folder / "stamp"
    if stamp.is_file() and stamp.read_text() == digest.hexdigest():
        return
    stamp.unlink(missing_ok=True)
    for part in ("arm", "scenarios", "graphs"):
        shutil.rmtree(folder / part, ignore_errors=True)
    recipes, seeds = SUITES[suite]
    jobs = [partial(from_arm, recipe, n, folder / f"arm/{n}") for n, recipe in enumerate(recipes)]
    jobs += [partial(from_scenarios, folder / "scenarios"), partial(from_seeds, seeds, folder / "graphs")]
    with ProcessPoolExecutor(int(os.environ.get("TOSAVK_JOBS", os.cpu_count()))) as pool:
        parts = [future.result() for future in [pool.submit(job) for job in jobs]]
    index = {str(case.relative_to(folder)): entry for part in parts for case, entry in part.items()}
    (folder / "index.json").write_text(json.dumps(index, indent=1))
    stamp.write_text(digest.hexdigest())


def pack(folder, path):
    """All that stage 2 needs, as a zip that Python can run."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(HERE / "run.py", "__main__.py")
        archive.write(folder / "index.json", "index.json")
        for name in json.loads((folder / "index.json").read_text()):
            desc = arm.describe(folder / name)
            for file in [
                "desc.json",
                desc["tosa_file"],
                *([] if desc["expected_failure"] else desc["ifm_file"]),
            ]:
                archive.write(folder / name / file, f"{name}/{file}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pack", type=Path, metavar="ZIP", help="also pack the cases for another machine")
    options = parser.parse_args()
    generate(options.suite, options.folder.resolve())
    if options.pack:
        pack(options.folder, options.pack)


if __name__ == "__main__":
    main()
