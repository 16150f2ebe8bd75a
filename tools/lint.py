"""Runs the formatters and linters over the given files, or over the whole project."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def project_files() -> list[str]:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    return [name for name in names if (ROOT / name).exists()]


def tidy_commands(sources: list[str]) -> list[list[str]]:
    """One clang-tidy call per built source, with Clang's precompiled headers in place of GCC's."""
    database = ROOT / "build/tidy"
    database.mkdir(exist_ok=True)
    # The toolchain's GCC searches this folder unasked, so CMake leaves it out of the commands.
    extra = ["-Wno-everything", f"-isystem{os.environ['TOSAVK_TOOLCHAIN']}/include"]
    built = {entry["file"]: entry for entry in json.loads((ROOT / "build/compile_commands.json").read_text())}
    sources = [source for source in sources if str(ROOT / source) in built]
    made: dict[str, Path] = {}
    for source in sources:
        entry = built[str(ROOT / source)]
        command = entry["arguments"] = [*shlex.split(entry.pop("command")), *extra]
        for header in [word for word in command if word.endswith("cmake_pch.hxx")]:
            if header not in made:
                made[header] = database / f"{Path(header).parent.stem}.pch"
                precompile(built[f"{header}.cxx"]["command"], header, made[header], extra)
            at = command.index(header)
            command[at - 1 : at + 1] = ["-include-pch", str(made[header])]
    (database / "compile_commands.json").write_text(json.dumps([built[str(ROOT / name)] for name in sources]))
    return [["clang-tidy", "--quiet", "-p", str(database), source] for source in sources]


def precompile(gcc_command: str, header: str, output: Path, extra: list[str]) -> None:
    words = shlex.split(gcc_command)
    flags = [*words[1 : words.index("-include")], *extra]
    # No check looks inside a library's functions.
    subprocess.run(
        ["clang++-22", *flags, "-Xclang", "-skip-function-bodies", header, "-o", output], check=True
    )


def commands(files: list[str], fix: bool) -> list[list[str]]:
    native = [name for name in files if name.endswith((".c", ".cpp", ".h"))]
    python = [name for name in files if name.endswith((".py", ".pyi"))]
    typed = [name for name in python if name.endswith(".py") and not name.startswith("tests/")]
    result = []
    if native:
        result.append(["clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"]), *native])
    if python:
        result.append(["ruff", "check", "--quiet", *(["--fix"] if fix else []), *python])
        result.append(["ruff", "format", "--quiet", *([] if fix else ["--check"]), *python])
    crate = ["--manifest-path", "rust/Cargo.toml"]
    has_rust = any(name.endswith(".rs") for name in files)
    if has_rust:
        result.append(["cargo", "fmt", "--all", *crate, *([] if fix else ["--check"])])
    if fix:
        return result
    if workflows := [name for name in files if name.startswith(".github/workflows/")]:
        result.append(["actionlint", *workflows])
    if typed:
        result.append(["mypy", *typed])
    if has_rust:
        everything = ["--workspace", "--all-targets"]
        result.append(["cargo", "clippy", "--quiet", *crate, *everything, "--", "-D", "warnings"])
    return result + tidy_commands(native)


def passes(command: list[str]) -> bool:
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        print(f"{command[0]} failed:\n{done.stdout}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true", help="only reformat, in place")
    parser.add_argument("files", nargs="*", help="paths from the project's root")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(1 if arguments.fix else os.cpu_count()) as pool:
        results = list(pool.map(passes, commands(arguments.files or project_files(), arguments.fix)))
    print(f"lint: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
