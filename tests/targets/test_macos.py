"""macOS with no Mac: the wheel's files, kernels in Metal's language, and the portability subset's rules."""

import json
import os
import re
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.drivers.debian import unpacked
from tests.oracle.conftest import valid_graphs
from tests.targets.building import built
from tools.targets import ROOT, TOOLCHAIN

# Metal's limits on every Apple GPU of a Mac.
BUFFERS, THREADGROUP_BYTES, THREADS = 31, 32768, 1024
SCALAR_BYTES = {"bool": 1, "char": 1, "short": 2, "half": 2, "int": 4, "float": 4, "long": 8}

BINARIES = {
    "tosavk/bin/tosavk": ([], "__mh_execute_header"),
    "tosavk/_native.abi3.so": (["@rpath/_native.abi3.so"], "_PyInit__native"),
    "tosavk/libtosavk_ort.dylib": (["@rpath/libtosavk_ort.dylib"], "_CreateEpFactories"),
}


@pytest.fixture(scope="module")
def wheel():
    (path,) = built("macos-arm64", suites=[]).glob("dist/tosavk-*-cp312-abi3-macosx_14_0_arm64.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


@pytest.mark.full
def test_the_wheels_tag_and_files(wheel):
    (description,) = [name for name in wheel.namelist() if name.endswith(".dist-info/WHEEL")]
    assert re.findall(r"Tag: (\S+)", wheel.read(description).decode()) == ["cp312-abi3-macosx_14_0_arm64"]
    assert {name for name in wheel.namelist() if wheel.read(name).startswith(b"\xcf\xfa\xed\xfe")} == {
        *BINARIES
    }
    assert wheel.getinfo("tosavk/bin/tosavk").external_attr >> 16 & 0o111


@pytest.mark.full
@pytest.mark.parametrize("name", BINARIES)
def test_each_binary_needs_only_the_system(wheel, name, tmp_path):
    read = ["./dev", "python", "tests/targets/requirements.txt", "tests/targets/macho.py"]
    facts = json.loads(subprocess.check_output([*read, wheel.extract(name, tmp_path)], cwd=ROOT))
    install_name, entry = BINARIES[name]
    assert entry in facts.pop("exported")
    unresolved = facts.pop("unresolved")
    assert [
        symbol for symbol in unresolved if not (entry == "_PyInit__native" and re.match("__?Py", symbol))
    ] == []
    assert facts == {
        "processor": "ARM64",
        "oldest_system": ["MACOS", 14, 0, 0],
        "signed": True,
        "install_name": install_name,
        "libraries": ["/usr/lib/libSystem.B.dylib"],
        "search_path": [],
    }


def bytes_of(metal_type):
    if array := re.fullmatch(r"spvUnsafeArray<(.*), (\d+)>", metal_type):
        return bytes_of(array[1]) * int(array[2])
    scalar, width = re.fullmatch(r"u?([a-z]+)([234]?)", metal_type).groups()
    return SCALAR_BYTES[scalar] * {"": 1, "2": 2, "3": 4, "4": 4}[width]


def needs(source):
    """The buffers, bytes of threadgroup memory and threads of a kernel in Metal's language."""
    buffers = len(re.findall(r"\[\[buffer\(\d+\)\]\]", source))
    declared = re.findall(r"^ +threadgroup (.*) (\S+);$", source, re.MULTILINE)
    assert all(name.isidentifier() for _, name in declared)  # Or else the name would hold an array's length.
    memory = sum(-(-bytes_of(metal_type) // 16) * 16 for metal_type, _ in declared)
    return buffers, memory, int(re.search(r"gl_WorkGroupSize .* = uint3\((\d+)u, 1u, 1u\)", source)[1])


def translated(kernel, root):
    libraries = root / "usr/lib/x86_64-linux-gnu"
    program = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, root / "usr/bin/spirv-cross"]
    language = ["--msl", "--msl-version", "30100"]  # That of macOS 14.
    return subprocess.check_output([*program, *language, kernel], text=True)


def assert_metal_takes(graphs, folder, without=""):
    """Gives the number of kernels."""
    root = unpacked("spirv-cross", ["trixie"], ["spirv-cross"])
    small_stack = ["prlimit", f"--stack={512 << 10}"]  # What macOS gives a thread.
    subprocess.run([*small_stack, "write_kernels", "moltenvk", without, folder, *graphs], check=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = list(pool.map(lambda kernel: needs(translated(kernel, root)), folder.iterdir()))
    buffers, memory, threads = map(max, zip(*found, strict=True))
    print(f"{len(found)} kernels take up to {buffers} buffers, {memory} bytes and {threads} threads")
    assert 0 < buffers <= BUFFERS and 0 < memory <= THREADGROUP_BYTES and threads <= THREADS
    return len(found)


def test_the_demo_in_metal(tmp_path):
    assert_metal_takes([ROOT / "examples/demo/model.tosa"], tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("without", ["", "addresses"])
def test_the_operator_sample_in_metal(sample, without, tmp_path):
    assert assert_metal_takes(valid_graphs(sample), tmp_path, without) > 500


@pytest.mark.full
def test_the_benchmarks_networks_in_metal(networks, tmp_path):
    assert assert_metal_takes(networks, tmp_path) > 500


@pytest.fixture
def profile(monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", str(ROOT / "build/tests/targets/moltenvk_profile.json"))
    monkeypatch.setenv("TOSAVK_TEST_LAVAPIPE", str(TOOLCHAIN / "lib/libvulkan_lvp.so"))
    monkeypatch.setenv("TOSAVK_DEVICE", "MoltenVK")


def test_the_profile_has_the_features_of_the_record(profile):
    listed = subprocess.check_output(["tosavk", "devices"], text=True)
    assert "MoltenVK" in listed and "fusion, subgroups, narrow-types, int64, addresses\n" in listed


def test_part_of_the_sample_on_the_profile(profile, sample, judge):
    judge(sample, "--poison", "--validate", "--only=/(matmul|reduce_sum|while_loop)/", "--every=4")


@pytest.mark.full
@pytest.mark.parametrize("without", ["", "addresses"])
def test_the_sample_on_the_profile(profile, sample, judge, without):
    assert "over 388 rows" in judge(sample, "--poison", "--validate", f"--without={without}")
