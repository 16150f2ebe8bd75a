"""The wheel and the C++ suites for Windows, under Wine."""

import json
import re
import subprocess
import zipfile

import pytest

from tests.environments import python
from tests.targets.building import SUITES, built
from tests.targets.exchange import check_exchange
from tests.targets.wine import FOLDER, ROOT, Wine, on_windows

pytestmark = pytest.mark.full

# What Windows 10 has, and then what Python does. The driver's vulkan-1.dll is opened later.
PRESENT = r"(kernel32|advapi32|shell32|api-ms-win-crt-[a-z]+-l1-1-0|python3)\.dll"
# The wheel's glslang is built without them.
NEEDS_SPIRV_TOOLS = "Glsl.TheValidatorSeesWhatTheCompilerLetsThrough"


@pytest.fixture(scope="module")
def build():
    return built("windows-x86_64")


@pytest.fixture(scope="module")
def wheel(build):
    (path,) = build.glob("dist/*-win_amd64.whl")
    return path


@pytest.fixture(scope="module")
def wine(wheel, tmp_path_factory):
    with Wine().running() as wine:
        wine.install(wheel, tmp_path_factory.mktemp("windows") / "окружение")
        yield wine


def test_the_wheel_needs_no_library_that_windows_and_python_lack(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if name.endswith((".exe", ".dll", ".pyd"))}
        assert names == {"tosavk/bin/tosavk.exe", "tosavk/_native.pyd", "tosavk/tosavk_ort.dll"}
        for name in names:
            objdump = [
                FOLDER / "compiler/bin/x86_64-w64-mingw32-objdump",
                "-p",
                archive.extract(name, tmp_path),
            ]
            needed = re.findall(r"DLL Name: (\S+)", subprocess.check_output(objdump, text=True))
            assert needed and [dll for dll in needed if not re.fullmatch(PRESENT, dll.lower())] == []


@pytest.mark.parametrize("suite", SUITES)
def test_cpp(wine, build, suite):
    wine(build / f"bin/{suite}_test.exe", "--gtest_brief=1", f"--gtest_filter=-{NEEDS_SPIRV_TOOLS}")


def test_the_operator_sample(wine, sample, oracle, tmp_path):
    wine("python", "tests/oracle/run.py", sample, tmp_path / "results.zip", "--poison")
    assert "over 388 rows" in oracle("judge.py", sample, tmp_path / "results.zip")


@pytest.mark.parametrize(
    "tests",
    [
        "tests/os",
        "tests/python",
        "tests/onnx/file_checks.py tests/onnx/front_end_checks.py tests/onnx/writing_checks.py",
        "tests/ort/*_checks.py",
        "tests/llm/test_decoding.py tests/llm/test_sampling.py tests/llm/test_snapshots.py",
        "tests/llm/chat_checks.py tests/llm/text_checks.py tests/llm/server_checks.py",
    ],
)
def test_python(wine, tests):
    paths = [path for pattern in tests.split() for path in sorted(ROOT.glob(pattern))]
    wine("python", "-m", "pytest", "-p", "no:cacheprovider", *paths)


def test_the_command_line(wine):
    # Straight to the wheel's program, since Python's launcher would take most of the time.
    path = f"{on_windows(wine.package / 'bin')};{wine.environment['WINEPATH']}"
    wine("python", "-m", "pytest", "-p", "no:cacheprovider", "tests/cli", env={"WINEPATH": path})


def test_with_no_driver_the_error_says_what_to_install(wine):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        wine("tosavk", "devices", env={"VK_DRIVER_FILES": "missing"}, stderr=subprocess.PIPE)
    assert (
        failure.value.returncode == 5 and b"install the graphics driver for Windows" in failure.value.stderr
    )


def test_minilm_at_three_shapes_directly_and_in_onnx_runtime(wine, tmp_path):
    # Linux downloads it, since Wine lacks this system's certificates.
    file = tmp_path / "model.onnx"
    fetch = f"""
from huggingface_hub import hf_hub_download
import shutil
shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), {str(file)!r})"""
    python(ROOT / "tests/onnx/requirements.txt", "-c", fetch)
    wine("python", "-m", "tests.targets.minilm", file)


def test_a_language_model_that_linux_kept_chats(wine, tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    keep = "import sys, tosavk; tosavk.llm.load(sys.argv[1], weights='int8', cache=sys.argv[2])"
    python(ROOT / "examples/requirements.txt", "-c", keep, name, tmp_path)
    (facts,) = tmp_path.glob("models/*/tosavk.json")
    chat = ["python", "-m", "tosavk.llm", name, "--revision", json.loads(facts.read_text())["revision"]]
    done = wine(
        *chat,
        *("--temperature", "0", "--max-tokens", "12"),
        env={"TOSAVK_CACHE": on_windows(tmp_path)},
        input="What is the capital of France?\n",
        stdout=subprocess.PIPE,
        encoding="utf-8",
    )
    assert "Paris" in done.stdout


def test_converted_files_run_on_linux_and_windows_alike(wine, tmp_path):
    check_exchange(lambda *arguments, cwd: wine("tosavk", *arguments, cwd=cwd), tmp_path)
