"""Makes one relocatable archive that runs on a GPU host with no network and no toolchain.

It unpacks to tosavk/, and tosavk/bin/tosavk then needs only a Vulkan driver, as does the daemon
for virtual machines, tosavk/bin/tosavk-vhost. Their guests take tosavk/guest/tosavk, which is static.
Whatever the options add runs through tosavk/exec, as in `tosavk/exec tosavk-bench --quick` or
`tosavk/exec vulkan_test`.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
sys.path.insert(0, str(ROOT))

from examples.cases import exported  # noqa: E402
from examples.vm import daemon, machine  # noqa: E402

EXEC = """#!/bin/sh
here=$(cd "$(dirname "$0")" && pwd)
export PATH="$here/bin:$PATH" PYTHONPATH="$here" TOSAVK_MODELS="$here/models" TOSAVK_GGML="$here"
export TOSAVK_VULKAN_LOADER="$here/lib/libvulkan.so.1" VK_ADD_LAYER_PATH="$here/share/vulkan/explicit_layer.d"
exec "$@"
"""
BENCH = '#!/bin/sh\nexec python3 -m bench.run "$@"\n'


def needed_libraries(binary: Path, toolchain: Path) -> dict[str, Path]:
    """What it loads, by name, less the C library: that comes from the host, with its loader."""
    environment = os.environ | {"LD_LIBRARY_PATH": str(toolchain / "lib")}
    listing = subprocess.check_output(["ldd", binary], text=True, env=environment)
    found = {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (/.+) \(0x", listing)}
    own = (toolchain, BUILD.resolve(), binary.resolve().parent)
    return {name: path for name, path in found.items() if any(map(path.is_relative_to, own))}


class Bundle:
    def __init__(self, folder: Path, toolchain: Path) -> None:
        self.folder, self.toolchain = folder, toolchain

    def path(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def add_binary(self, source: Path, name: str) -> None:
        libraries = {f"lib/{name}": path for name, path in needed_libraries(source, self.toolchain).items()}
        for target, original in ({name: source} | libraries).items():
            if not (copy := self.path(target)).exists():
                subprocess.run(["strip", "--strip-unneeded", "-o", copy, original], check=True)
                subprocess.run(
                    ["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", copy], check=True
                )

    def add_script(self, name: str, text: str) -> None:
        self.path(name).write_text(text)
        self.path(name).chmod(0o755)

    def add_folder(self, source: Path, name: str) -> None:
        shutil.copytree(source, self.path(name), ignore=shutil.ignore_patterns("__pycache__"))


def add_programs(bundle: Bundle) -> None:
    bundle.add_binary(bundle.toolchain / "lib/libvulkan.so.1", "lib/libvulkan.so.1")
    bundle.add_binary(BUILD / "bin/tosavk", "bin/tosavk")
    for library in BUILD.glob("lib/libtosavk.so.*"):
        bundle.add_binary(library, f"lib/{library.name}")
    bundle.add_binary(daemon.built("release"), "bin/tosavk-vhost")
    shutil.copy(
        daemon.CRATE / "vhost/tosavk-vhost@.service", bundle.path("share/systemd/tosavk-vhost@.service")
    )
    machine.build()
    shutil.copy(machine.STATIC_PROGRAM, bundle.path("guest/tosavk"))


def fill(bundle: Bundle, options: argparse.Namespace) -> None:
    bundle.add_script("exec", EXEC)
    add_programs(bundle)
    bundle.add_folder(ROOT / "examples", "examples")
    for licence in ROOT.glob("LICENSE-*"):
        shutil.copy(licence, bundle.folder)

    if options.bench:
        bundle.add_script("bin/tosavk-bench", BENCH)
        bundle.add_folder(ROOT / "bench", "bench")
        bundle.add_folder(ROOT / "python/tosavk", "tosavk")
        for module in BUILD.glob("python/tosavk/_native.*.so"):  # Only the streams need it.
            bundle.add_binary(module, f"tosavk/{module.name}")
        for plugin in BUILD.glob("lib/libtosavk_ort.so"):
            bundle.add_binary(plugin, f"tosavk/{plugin.name}")
        for program in BUILD.glob("bin/bench_*"):
            bundle.add_binary(program, f"bin/{program.name}")
    if options.ggml:
        bundle.add_binary(options.ggml / "lib/libggml-vulkan.so.0", "lib/libggml-vulkan.so.0")
        bundle.add_binary(options.ggml / "bin/llama-bench", "bin/llama-bench")
    if options.tests:
        for program in BUILD.glob("bin/*_test"):
            bundle.add_binary(program, f"bin/{program.name}")
        layer = "libVkLayer_khronos_validation.so"
        bundle.add_binary(bundle.toolchain / "lib" / layer, f"lib/{layer}")
        manifest = "share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json"
        shutil.copy(bundle.toolchain / manifest, bundle.path(manifest))
    for name in sorted(set(options.model)):
        bundle.add_folder(exported(name), f"models/{name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--bench", action="store_true", help="add the benchmark, which exports its networks on the host")
    add("--ggml", type=Path, metavar="PREFIX", help="add ggml and llama-bench, from where they are installed")
    add("--tests", action="store_true", help="add the GoogleTest programs and the validation layer")
    add("--model", action="append", default=[], metavar="CASE", help="add an example, such as resnet18-fp16")
    add("-o", "--output", type=Path, default=ROOT / "dist/tosavk.tar.xz", help="default: dist/tosavk.tar.xz")
    options = parser.parse_args()

    options.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.output.parent) as staging:
        fill(Bundle(Path(staging, "tosavk"), Path(os.environ["TOSAVK_TOOLCHAIN"]).resolve()), options)
        archive = Path(staging, "archive")
        # Harder settings take several times as long to save a tenth.
        pack = ["tar", "--create", "--sort=name", "--use-compress-program=xz -2 -T0", "--file", str(archive)]
        subprocess.run([*pack, "--directory", staging, "tosavk"], check=True)
        archive.replace(options.output)
    print(f"{options.output}: {options.output.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
