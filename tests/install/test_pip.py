"""What pip builds and installs, with the flags and the extras that users get."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from examples.cases import exported
from tests.install.outside import DEMO, ROOT, SYSTEM_PATH, TOOLCHAIN, assert_demo_result, use
from tools.targets import conda

pytestmark = pytest.mark.full

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def online(*command, cwd, input=None, **variables):
    """Keeps the user's own settings, which say where packages and weights come from, but none of ./dev's."""
    ours = re.compile("TOSAVK_(?!CACHE).*|VK_.*|CMAKE_PREFIX_PATH|PYTHONPATH|CC|CXX")
    environment = {name: value for name, value in os.environ.items() if not ours.fullmatch(name)}
    environment |= {
        "PATH": SYSTEM_PATH,
        "TMPDIR": str(cwd),
        "VK_DRIVER_FILES": os.environ["VK_ADD_DRIVER_FILES"],
    }
    return subprocess.check_output(command, cwd=cwd, env=environment | variables, input=input, text=True)


def new_python(folder, *pip_arguments):
    """An environment in which pip has run once.

    It has the system's own Python if that can build modules, since the toolchain's brings newer libraries.
    """
    probe = "import ensurepip, os, sys, sysconfig; assert sys.version_info >= (3, 11); "
    probe += "os.stat(sysconfig.get_path('include') + '/Python.h')"
    system = shutil.which("python3", path=SYSTEM_PATH)
    fits = system and subprocess.run([system, "-c", probe], capture_output=True).returncode == 0
    subprocess.run([system if fits else sys.executable, "-m", "venv", folder / "venv"], check=True)
    online(folder / "venv/bin/python", "-m", "pip", *pip_arguments, cwd=folder)
    return folder / "venv/bin/python"


def assert_package_runs_the_demo(python, folder):
    model, images = DEMO / "model.tosa", DEMO / "images.npy"
    script = """
import numpy, sys, tosavk
numpy.save("result.npy", tosavk.load(sys.argv[1]).run(numpy.load(sys.argv[2]))[0])
print(open("/proc/self/maps").read())
"""
    mapped = use(python, "-c", script, model, images, cwd=folder)
    assert_demo_result(np.load(folder / "result.npy"))
    ours = re.findall(r"/\S*(?:glslang|fmt|libvulkan\.so)\S*", mapped)
    assert ours and all("/site-packages/tosavk/lib/" in path for path in ours)
    use(python.with_name("tosavk"), "run", model, "-i", images, "-o", "out", cwd=folder)
    assert_demo_result(np.load(folder / "out/output_0.npy"))


def assert_package_runs_onnx(python, folder):
    script = """
import numpy, onnx, tosavk
text = '<ir_version: 10, opset_import: ["": 21]> main (float[2, 2] x) => (float[2, 2] y) { y = MatMul(x, x) }'
onnx.save(onnx.parser.parse_model(text), "square.onnx")
print(tosavk.load("square.onnx").run(numpy.float32([[1, 2], [3, 4]]))[0].tolist())
"""
    assert use(python, "-c", script, cwd=folder) == "[[7.0, 10.0], [15.0, 22.0]]\n"
    script = """
import numpy, onnxruntime, tosavk.ort
tosavk.ort.install(device="software")
session = onnxruntime.InferenceSession("square.onnx")
print(session.get_providers()[0], session.run(None, {"x": numpy.eye(2, dtype="f4") * 3})[0].tolist())
"""
    assert use(python, "-c", script, cwd=folder) == "TosavkExecutionProvider [[9.0, 0.0], [0.0, 9.0]]\n"


def assert_package_serves_a_guest(python, folder):
    """The guest is a process that reaches the daemon's socket, and has no driver of its own."""
    serve = [python.with_name("tosavk-vhost"), "--socket", "socket", "--allow-software", "--run-time", "1000"]
    driver = {"VK_DRIVER_FILES": os.environ["VK_ADD_DRIVER_FILES"]}
    run = [python.with_name("tosavk"), "run", DEMO / "model.tosa", "-i", DEMO / "images.npy", "-o", "guest"]
    with subprocess.Popen(serve, cwd=folder, env=driver, stderr=subprocess.PIPE, text=True) as host:
        try:
            assert any("serving" in line for line in host.stderr)
            subprocess.run([*run, "--device", f"virtio:{folder}/socket"], cwd=folder, env={}, check=True)
        finally:
            host.kill()
    assert_demo_result(np.load(folder / "guest/output_0.npy"))


def assert_package_chats(run_python, **variables):
    chat = ["-m", "tosavk.llm", CHAT_MODEL, "--temperature", "0", "--max-tokens", "12"]
    assert "Paris" in run_python(*chat, input="What is the capital of France?\n", **variables)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([ROOT / "dev", "wheel", folder], check=True)
    (path,) = folder.glob("tosavk-*-cp311-abi3-manylinux_2_34_*.whl")
    return path


def test_the_wheel(wheel, tmp_path):
    python = new_python(tmp_path, "install", wheel, "onnx", "onnxruntime")
    assert_package_runs_the_demo(python, tmp_path)
    assert_package_runs_onnx(python, tmp_path)
    assert_package_serves_a_guest(python, tmp_path)
    report = use(python.with_name("tosavk"), "report", "--only", "fp16-2x37", "--time", 0, cwd=tmp_path)
    assert report.count(" ok ") == 3 and (tmp_path / "tosavk-report.txt").read_text() == report
    assert {"tosavk/py.typed", "tosavk/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    (package,) = tmp_path.glob("venv/lib/*/site-packages/tosavk")
    for binary in [*package.glob("*.so"), *package.glob("bin/*"), *package.glob("lib/*")]:
        search_path = subprocess.check_output(["patchelf", "--print-rpath", binary], text=True)
        assert re.fullmatch(r"\$ORIGIN[^:]*\n", search_path)


def test_the_wheel_has_the_licences_of_what_it_carries(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    notices = [name.partition(".dist-info/licenses/")[2] for name in names if not name.endswith("/")]
    libraries = ["fmt", "glslang", "libprotobuf", "libsodium", "libvulkan-loader", "libzlib", "spirv-tools"]
    headers = ["cli11", "flatbuffers", "nanobind", "nlohmann_json", "vulkan-memory-allocator"]
    crates = ["crates.txt", "crates/argh-", "crates/virtio-accel-guest-", "crates/vm-memory-", "rust/"]
    for start in ["LICENSE-MIT", *libraries, *headers, *crates]:
        assert any(notice.startswith(start) for notice in notices), start


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_the_one_wheel_passes_the_python_tests(wheel, version, tmp_path):
    python = conda(tmp_path / "env", [f"python={version}", "pip"]) / "bin/python"
    online(python, "-m", "pip", "install", wheel, "pytest", cwd=tmp_path)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # The wheel takes the host's C++ runtime, which may be too old for the toolchain's validation layer.
    environment["LD_PRELOAD"] = str(TOOLCHAIN / "lib/libstdc++.so.6")
    subprocess.run([python, "-m", "pytest", "tests/python"], cwd=ROOT, env=environment, check=True)


def test_pip_install_from_git(tmp_path):
    others = ["onnx", "onnxruntime", "--requirement", ROOT / "tests/llm/requirements.txt"]
    python = new_python(tmp_path, "install", f"git+{ROOT.as_uri()}", *others)
    assert_package_runs_the_demo(python, tmp_path)
    assert_package_runs_onnx(python, tmp_path)
    assert_package_serves_a_guest(python, tmp_path)

    # The checkout converts the model, which spares this environment a copy of PyTorch.
    convert = "import sys, tosavk; tosavk.llm.load(sys.argv[1], weights='int8', cache=sys.argv[2])"
    with_examples = [ROOT / "dev", "python", ROOT / "examples/requirements.txt"]
    subprocess.run([*with_examples, "-c", convert, CHAT_MODEL, tmp_path / "cache"], check=True)
    assert_package_chats(partial(online, python, cwd=tmp_path), TOSAVK_CACHE=str(tmp_path / "cache"))


def test_the_tflite_extra(wheel, tmp_path):
    python, case = new_python(tmp_path, "install", f"{wheel}[tflite]"), exported("tflite-fp32")
    convert = "import sys, tosavk; tosavk.convert(sys.argv[1], 'model.tosa')"
    use(python, "-c", convert, case / "model.tflite", cwd=tmp_path)
    call = ["run", "model.tosa", "-i", case / "input_0.npy", "--expect", case / "expected_0.npy"]
    assert "matches" in use(python.with_name("tosavk"), *call, cwd=tmp_path)


@pytest.fixture(scope="module")
def with_torch(wheel, tmp_path_factory):
    """Runs Python with the wheel, its llm and torch extras, and what the two examples need."""
    folder = tmp_path_factory.mktemp("torch")
    packages = [f"{wheel}[llm]", "timm", "matplotlib"]  # The last has a photograph.
    pins = ROOT / "examples/requirements.txt"
    python = new_python(folder, "install", "--no-compile", "--constraint", pins, *packages)
    yield partial(online, python, cwd=folder)
    shutil.rmtree(folder)  # pytest would keep its gigabytes.


def test_the_chat(with_torch):
    assert_package_chats(with_torch)


def test_labelling_a_photograph(with_torch):
    find = "from matplotlib import cbook; print(cbook.get_sample_data('grace_hopper.jpg', asfileobj=False))"
    assert "military uniform" in with_torch(ROOT / "examples/label_photo.py", with_torch("-c", find).strip())


def test_ranking_sentences(with_torch):
    texts = [
        "How do I bake bread?",
        "The train is late.",
        "Knead the dough, then put it in the oven.",
        "Soup is hot.",
    ]
    lines = with_torch(ROOT / "examples/rank_sentences.py", *texts).splitlines()
    assert lines[-3].endswith(texts[2])
    assert lines[-1].endswith(texts[1])


def test_pytorch_tensors_and_int8_scales(with_torch, samples):
    with_torch(Path(__file__).with_name("torch_checks.py"), samples)
