"""What `cmake --install` installs."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.install.outside import DEMO, ROOT, SYSTEM_PATH, assert_demo_result, use


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An install that was moved after it was made."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", ROOT / "build", "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "moved")


def compiler(name):
    """The system's if it has one, since that is what a user would take."""
    return shutil.which(name, path=SYSTEM_PATH) or shutil.which(name)


def assert_program_runs_the_demo(program, folder):
    np.load(DEMO / "images.npy").tofile(folder / "in")
    use(program, DEMO / "model.tosa", "in", "out", cwd=folder)
    assert_demo_result(np.fromfile(folder / "out", "f4").reshape(10, 10))


def test_the_installed_command(prefix, tmp_path):
    call = ["run", DEMO / "model.tosa", "-i", DEMO / "images.npy", "-o", "out"]
    use(prefix / "bin/tosavk", *call, cwd=tmp_path)
    assert_demo_result(np.load(tmp_path / "out/output_0.npy"))


def test_the_installed_plugin(prefix):
    (plugin,) = prefix.rglob("libtosavk_ort.so")
    register = "import onnxruntime as o, sys; o.register_execution_provider_library('t', sys.argv[1]); "
    register += "print([device.ep_name for device in o.get_ep_devices()])"
    command = [ROOT / "dev", "python", ROOT / "tests/onnx/requirements.txt", "-c", register, plugin]
    assert "TosavkExecutionProvider" in subprocess.check_output(command, text=True)


def test_find_package(prefix, tmp_path):
    shutil.copytree(ROOT / "examples/cpp", tmp_path / "source")
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={compiler('c++')}"]
    options += ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"]
    use(shutil.which("cmake"), "-S", "source", "-B", "build", *options, cwd=tmp_path)
    use(shutil.which("cmake"), "--build", "build", cwd=tmp_path)
    assert_program_runs_the_demo(tmp_path / "build/run_model", tmp_path)


def test_pkg_config(prefix, tmp_path):
    (file,) = prefix.rglob("tosavk.pc")
    query = [shutil.which("pkg-config"), "--cflags", "--libs", "tosavk"]
    flags = use(*query, cwd=tmp_path, PKG_CONFIG_PATH=str(file.parent)).split()
    source = shutil.copy(ROOT / "examples/c/run_model.c", tmp_path)
    use(compiler("cc"), source, "-o", "run_model", *flags, f"-Wl,-rpath,{file.parent.parent}", cwd=tmp_path)
    assert_program_runs_the_demo(tmp_path / "run_model", tmp_path)
