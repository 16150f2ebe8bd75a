"""Stage 2: runs cases through tosavk, and packs what it gave. Needs only the tosavk module.

./dev exec python tests/oracle/run.py build/oracle/sample results.zip
python sample.zip sample.zip results.zip --device gpu    # With the zip of `generate.py --pack`.
"""

import argparse
import io
import json
import multiprocessing
import os
import re
import time
import zipfile
from collections import Counter
from multiprocessing.connection import wait
from pathlib import Path

import numpy as np
import tosavk

DEADLINE = 120  # Seconds for one run.
EXTENSIONS = "int16 int4 bf16 fp8e4m3 fp8e5m2 fft variable controlflow dynamic doubleround inexactround"


def target(desc):
    """Arm's cases assume level 8K. A positive one gets only the extensions that Arm says it needs."""
    if "test_requirements" not in desc:
        return None
    needed = [
        name.removeprefix("tosa-ext-") for name in desc["test_requirements"].get("extensions_required", [])
    ]
    return "+".join(["TOSA-1.0+INT+FP", *(EXTENSIONS.split() if desc["expected_failure"] else needed), "8k"])


def run_case(case, device):
    """The outcome ("ran", "invalid", "unsupported" or "failed"), a message, and the outputs by file name."""
    desc = json.loads((case / "desc.json").read_text())
    try:
        model = tosavk.load((case / desc["tosa_file"]).read_bytes(), device, target=target(desc))
        if desc["expected_failure"]:
            return "ran", "it was loaded", {}
        files = dict(zip(desc["ifm_name"], desc["ifm_file"], strict=True))
        # Arm's files hold the types that NumPy lacks as raw bytes.
        inputs = [
            np.load(io.BytesIO((case / files[t.name]).read_bytes())).view(t.dtype) for t in model.inputs
        ]
        results = model.run(
            *(a.reshape(t.shape) for a, t in zip(inputs, model.inputs, strict=True)), timeout=DEADLINE
        )
    except tosavk.InvalidModelError as error:
        return "invalid", str(error), {}
    except tosavk.UnsupportedError as error:
        return "unsupported", str(error), {}
    except tosavk.Error as error:
        return "failed", f"{type(error).__name__}: {error}", {}
    files = dict(zip(desc["ofm_name"], desc["ofm_file"], strict=True))
    outputs = {}
    for info, array in zip(model.outputs, results, strict=True):
        if info.name in files:
            np.save(buffer := io.BytesIO(), array.view(np.uint8) if info.tosa_type == "fp8e5m2" else array)
            outputs[files[info.name]] = buffer.getvalue()
    return "ran", "", outputs


def open_cases(path):
    return path if path.is_dir() else zipfile.Path(path)


def serve(pipe, options):
    cases = open_cases(options.cases)
    device = tosavk.Device(
        options.device, without=options.without, cache=False, validate=options.validate, poison=options.poison
    )
    pipe.send(device.info.name)
    while name := pipe.recv():
        seen, start = len(device.validation_messages), time.process_time()
        result = run_case(cases / name, device)
        reports = device.validation_messages[seen:]
        pipe.send((*(("failed", reports[0], {}) if reports else result), time.process_time() - start))


def run_all(names, options):
    """Gives each name with its result. A crash fails one case, and a new process takes the rest."""
    waiting, busy = names[::-1], {}

    def feed(pipe, process):
        if waiting:
            busy[pipe] = process, waiting.pop()
            pipe.send(busy[pipe][1])
        else:
            pipe.send(None)
            process.join()

    def start():
        pipe, other = multiprocessing.Pipe()
        process = multiprocessing.Process(target=serve, args=(other, options), daemon=True)
        process.start()
        other.close()
        print(f"Running on {pipe.recv()}", flush=True)
        feed(pipe, process)

    for _ in range(min(options.jobs, len(names))):
        start()
    while busy:
        for pipe in wait(list(busy)):
            process, name = busy.pop(pipe)
            try:
                yield name, pipe.recv()
            except EOFError:
                process.join()
                yield name, ("failed", f"the process ended with status {process.exitcode}", {}, 0)
                start()
            else:
                feed(pipe, process)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", type=Path, help="the folder or zip from generate.py")
    parser.add_argument("results", type=Path, help="the zip to write, for judge.py")
    parser.add_argument("--device")
    parser.add_argument("--without")
    parser.add_argument(
        "--validate", action="store_true", help="fail a case on a report of the validation layer"
    )
    parser.add_argument("--poison", action="store_true", help="fill unwritten memory with NaNs")
    parser.add_argument("--only", default="", metavar="PATTERN", help="only the cases whose names hold it")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only one of each N of those")
    parser.add_argument("--jobs", type=int, default=os.environ.get("TOSAVK_JOBS", min(os.cpu_count(), 8)))
    options = parser.parse_args()
    index = json.loads((open_cases(options.cases) / "index.json").read_text())
    names = [name for name in index if re.search(options.only, name)][:: options.every]
    outcomes, seconds = {}, Counter()
    with zipfile.ZipFile(options.results, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (outcome, message, outputs, seconds[name]) in run_all(names, options):
            outcomes[name] = outcome, message
            for file, data in outputs.items():
                archive.writestr(f"{name}/{file}", data)
        archive.writestr("outcomes.json", json.dumps(outcomes))
    slowest = ", ".join(f"{Path(name).name} {took:.1f}" for name, took in seconds.most_common(5))
    print(f"Ran {len(outcomes)} cases in {seconds.total():.0f} s of processor time. The slowest: {slowest}")


if __name__ == "__main__":
    main()
