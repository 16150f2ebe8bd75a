"""Builds tosavk for another system: `./dev wheel --for TARGET`.

What a target needs is set up in the toolchain's `targets` folder when it is first asked for.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLCHAIN = Path(os.environ["TOSAVK_TOOLCHAIN"])
FOLDER = TOOLCHAIN / "targets"

PYTHON = "python=3.12"  # The first for which nanobind keeps to the stable ABI on its own.
BUILD_REQUIREMENTS = ["scikit-build-core==1.2.1", "nanobind==3.1.0"]
ZIG = "ziglang==0.17.1"
# glslang and upb are the releases in environment.yml.
CRATES = {"glslang-sys": "0.9.2", "libz-sys": "1.1.33", "libsodium-sys-stable": "1.24.3"}
PROTOBUF = "protobuf==7.35.1"


def run(*command: object, **environment: str) -> None:
    subprocess.run([*map(str, command)], env=os.environ | environment, stdout=sys.stderr, check=True)


def made(folder: Path, recipe: object, make: Callable[[Path], None]) -> Path:
    """Calls `make`, unless it has filled `folder` from the same recipe before."""
    stamp = folder / "recipe.txt"
    if not stamp.exists() or stamp.read_text() != repr(recipe):
        print(f"Setting up {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        make(folder)
        stamp.write_text(repr(recipe))
    return folder


def conda(folder: Path, packages: Sequence[str], platform: str = "linux-64") -> Path:
    def make(folder: Path) -> None:
        manager = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])))
        create = ["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix", folder, *packages]
        run(manager, *create, CONDA_SUBDIR=platform, CONDA_OVERRIDE_OSX="14.0")

    return made(folder, packages, make)


def zig(folder: Path) -> Path:
    """Zig's Clang, which carries macOS's C library, under the names that CMake and configure expect."""
    # Unasked, it adds debugging information, and a sanitizer to what is not optimized.
    flags = "-target aarch64-macos.14.0 -g0 -fno-sanitize=undefined"
    tools = dict.fromkeys(["cc", "c++"], flags) | {"ar": "", "ranlib": ""}

    def make(folder: Path) -> None:
        run(sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, ZIG)
        for tool, options in tools.items():
            script = folder / f"bin/aarch64-apple-darwin-{tool}"
            caches = f'ZIG_GLOBAL_CACHE_DIR="{folder}/cache" ZIG_LOCAL_CACHE_DIR="{folder}/cache"'
            script.write_text(f'#!/bin/sh\n{caches} exec "{folder}/ziglang/zig" {tool} {options} "$@"\n')
            script.chmod(0o755)

    return made(folder, (ZIG, tools), make)


def builder() -> Path:
    """The host's Python that makes the wheels. It has to be the release whose headers they use."""

    def make(folder: Path) -> None:
        conda(folder, [PYTHON, "pip", "make"])
        run(folder / "bin/python", "-m", "pip", "install", "--quiet", *BUILD_REQUIREMENTS)

    return made(FOLDER / "builder", (PYTHON, BUILD_REQUIREMENTS), make)


def sources() -> Path:
    def make(folder: Path) -> None:
        registry = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"), "registry/src")
        for name, version in CRATES.items():
            run("cargo", "info", "--quiet", f"{name}@{version}")  # It unpacks this crate, and no other.
            shutil.copytree(min(registry.glob(f"*/{name}-{version}*")), folder / name)
        download = ["download", "--quiet", "--no-deps", "--no-binary", "protobuf", "--dest", folder, PROTOBUF]
        run(sys.executable, "-m", "pip", *download)
        (path,) = folder.glob("protobuf-*.tar.gz")
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
        (folder / path.name.removesuffix(".tar.gz")).rename(folder / "protobuf")

    return made(FOLDER / "sources", (CRATES, PROTOBUF), make)


@dataclass(frozen=True)
class Target:
    name: str
    platform: str  # conda's name for it.
    tag: str  # The wheel's.
    set_up_compiler: Callable[[Path], Path]
    rust: Sequence[str] = ()  # Packages, where the target can be a guest.

    @property
    def folder(self) -> Path:
        return FOLDER / self.name

    @property
    def build(self) -> Path:
        return ROOT / "build" / self.name

    def compiler(self) -> Path:
        return self.set_up_compiler(self.folder / "compiler")

    def toolchain_file(self) -> Path:
        self.compiler()
        return ROOT / f"cmake/targets/{self.name}.cmake"

    def install(self, project: Path, prefix: Path, *options: str) -> None:
        """Builds another CMake project for this target."""
        path = f"{os.environ['PATH']}{os.pathsep}{builder() / 'bin'}"
        build = prefix / "build"
        configure = ["-S", project, "-B", build, "-GNinja", "--toolchain", self.toolchain_file()]
        run("cmake", *configure, "-DCMAKE_BUILD_TYPE=Release", "--install-prefix", prefix, *options)
        run("cmake", "--build", build, "--target", "install", PATH=path)
        shutil.rmtree(build)

    def set_up_libraries(self) -> None:
        project = ROOT / "cmake/dependencies"
        recipe = CRATES, PROTOBUF, [file.read_text() for file in sorted(project.iterdir())]
        made(
            self.folder / "libraries",
            recipe,
            lambda prefix: self.install(project, prefix, f"-DSOURCES={sources()}"),
        )

    def make_wheel(self, destination: Path, *, tests: bool = False) -> None:
        conda(self.folder / "python", [PYTHON], self.platform)
        if self.rust:
            conda(self.folder / "rust", self.rust)
        self.set_up_libraries()
        settings = {
            "build-dir": self.build,
            "cmake.toolchain-file": self.toolchain_file(),
            "cmake.define.TOSAVK_TESTS": "ON" if tests else "OFF",
            "wheel.py-api": self.tag.partition("-")[0],
            "wheel.tags": self.tag,
        }
        options = [f"--config-settings={name}={value}" for name, value in settings.items()]
        # In an isolated environment, nanobind's path would differ each time, and all would be built again.
        wheel = ["wheel", "--verbose", "--no-deps", "--no-build-isolation", "--wheel-dir", destination]
        run(builder() / "bin/python", "-m", "pip", *wheel, *options, ROOT)


TARGETS = {
    target.name: target
    for target in [
        Target(
            "windows-x86_64",
            "win-64",
            "cp312-abi3-win_amd64",
            lambda folder: conda(folder, ["gxx_impl_win-64=14.3"]),
        ),
        Target(
            "linux-aarch64",
            "linux-aarch64",
            "cp311-abi3-manylinux_2_28_aarch64",
            lambda folder: conda(folder, ["gxx_impl_linux-aarch64=14.3", "sysroot_linux-aarch64=2.28"]),
            ["rust=1.94.0", "rust-std-aarch64-unknown-linux-gnu=1.94.0"],
        ),
        Target("macos-arm64", "osx-arm64", "cp312-abi3-macosx_14_0_arm64", zig),
    ]
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev wheel", description="Makes the wheel for another system.")
    parser.add_argument("--for", dest="target", choices=TARGETS, required=True)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist")
    arguments = parser.parse_args()
    TARGETS[arguments.target].make_wheel(arguments.folder)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{Path(error.cmd[0]).name} failed with status {error.returncode}")
