"""Runs long suites one after another, and says which of them passed."""

import argparse
import subprocess
import sys
import time

ONNX = "onnx/test_importer.py::test_long_checks["
TORCH = "models/test_exporters.py::test_newest_torch["
LLM = "llm/test_models.py::test_checks["

# Each suite has the long tests whose names begin with one of its prefixes. It should take under half an hour.
SUITES = {
    "tosa": ("Over 5,000 of Arm's cases", ["oracle/test_oracle.py"]),
    "backend": ("Injected faults, soaks, ThreadSanitizer, the report", ["backend/", "cli/"]),
    "sanitizers": ("The C++ tests under ASan and UBSan", ["fuzz/test_sanitizers.py"]),
    "fuzz": ("Each fuzzer, for --fuzz-seconds", ["fuzz/test_fuzz.py", "vm/test_fuzz.py"]),
    "software-drivers": (
        "Other builds of lavapipe, and SwiftShader",
        ["oracle/test_drivers.py", "oracle/test_debian_13.py"],
    ),
    "gpu-compilers": (
        "Mesa's compilers for other GPUs, and plans for recorded devices",
        ["oracle/test_compilers.py", "oracle/test_other_devices.py"],
    ),
    "onnx-cases": ("ONNX's own operator cases", [f"{ONNX}node-", "onnx/test_importer.py::test_converted"]),
    "onnx-shapes": ("Each operator on both sides of every guard", [f"{ONNX}open-", f"{ONNX}shapes-"]),
    "onnx-random": ("Random graphs, against ONNX Runtime", [f"{ONNX}random"]),
    "onnx-operators": (
        "float64, sorts, experts and other large operators",
        [
            f"{ONNX}{name}"
            for name in ("float64", "sorting", "integer", "experts", "linear", "ordinary", "run", "file")
        ],
    ),
    "models": ("Trained models, against their own frameworks", ["models/test_real", f"{ONNX}published"]),
    "plugin": ("ONNX's cases and real applications, through ONNX Runtime", ["ort/"]),
    "export": (
        "Exporting from PyTorch",
        [f"{TORCH}{name}" for name in ("export", "split", "writing", "state", "dynamic", "translation")],
    ),
    "export-operators": ("PyTorch's own operator samples", [f"{TORCH}op_db"]),
    "export-oldest": ("Exporting from the oldest PyTorch", ["models/test_exporters.py::test_oldest"]),
    "tflite": ("Converting from TFLite", ["models/test_exporters.py::test_tflite"]),
    "architectures": ("Architectures and detectors", [f"{TORCH}architecture", f"{TORCH}detector"]),
    **{
        f"architecture-shapes-{k}": (
            "A quarter of the architectures, on both sides of every guard",
            [f"{TORCH}open_architecture-{k}/"],
        )
        for k in range(1, 5)
    },
    "llm": (
        "Seeded language models, against transformers",
        [f"{LLM}{name}" for name in ("seeded", "position", "experts", "recurrent", "generation")],
    ),
    "llm-files": (
        "Checkpoints, GGUF files and a trained language model",
        [f"{LLM}{name}" for name in ("source", "converting", "keeping", "gguf", "trained")],
    ),
    "guests": (
        "Virtual machines, the sandbox and the Rust crate",
        ["vm/test_driver", "vm/test_guest", "vm/test_mesa", "vm/test_service", "rust/"],
    ),
    "examples": ("The manual's examples, the Ray example and the benchmarks", ["docs/", "ray/", "bench/"]),
    "install": ("The wheel, its extras, and pip from a git URL", ["install/"]),
    "windows": ("The Windows wheel, under Wine", ["targets/test_windows.py"]),
    "arm": ("The wheel for Linux on Arm, under QEMU", ["targets/test_arm.py"]),
    "macos": ("The macOS wheel's links, and Metal's translator", ["targets/test_macos.py"]),
}


def is_in(suite, test):
    return test.removeprefix("tests/").startswith(tuple(SUITES[suite][1]))


def main():
    parser = argparse.ArgumentParser(prog="./dev test --full", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="all by default")
    parser.add_argument("--list", action="store_true", help="only name the suites")
    options, for_pytest = parser.parse_known_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}; ./dev test --list names them")
    if options.list:
        print(*(f"{name:23}{covers}" for name, (covers, _) in SUITES.items()), sep="\n")
        return 0

    summary, failed = [], False
    for name in options.suites or SUITES:
        start = time.monotonic()
        command = [sys.executable, "-m", "pytest", "--full", "-m", "full", f"--suite={name}", *for_pytest]
        passed = subprocess.run(command).returncode == 0
        minutes = (time.monotonic() - start) / 60
        summary.append(f"{name}: {'passed' if passed else 'FAILED'} in {minutes:.1f} minutes")
        failed |= not passed
    print(*summary, sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
