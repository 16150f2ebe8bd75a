"""Each way to install, used outside the checkout and with none of ./dev's environment."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "examples/demo"
TOOLCHAIN = Path(os.environ["TOSAVK_TOOLCHAIN"])
SYSTEM_PATH = os.pathsep.join(
    folder
    for folder in os.environ["PATH"].split(os.pathsep)
    if not Path(folder).is_relative_to(TOOLCHAIN) and not Path(folder).is_relative_to(ROOT)
)


def use(*command, cwd, **environment):
    """Runs with a Vulkan driver and nothing else."""
    environment |= {
        "HOME": str(cwd),
        "PATH": SYSTEM_PATH,
        "VK_DRIVER_FILES": os.environ["VK_ADD_DRIVER_FILES"],
    }
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def pip(python, *arguments, folder):
    """Keeps the user's own settings, which say where packages come from, but none of ./dev's."""
    ours = re.compile("TOSAVK_.*|VK_.*|CMAKE_PREFIX_PATH|PYTHONPATH|CC|CXX")
    environment = {name: value for name, value in os.environ.items() if not ours.fullmatch(name)}
    environment |= {"PATH": SYSTEM_PATH, "TMPDIR": str(folder)}
    subprocess.run([python, "-m", "pip", *arguments], cwd=folder, env=environment, check=True)


def new_python(folder):
    """The system's own Python if it can build modules, since the toolchain's brings newer libraries."""
    probe = "import ensurepip, os, sys, sysconfig; assert sys.version_info >= (3, 11); "
    probe += "os.stat(sysconfig.get_path('include') + '/Python.h')"
    system = shutil.which("python3", path=SYSTEM_PATH)
    fits = system and subprocess.run([system, "-c", probe], capture_output=True).returncode == 0
    subprocess.run([system if fits else sys.executable, "-m", "venv", folder / "venv"], check=True)
    return folder / "venv/bin/python"


def assert_demo_result(path):
    np.testing.assert_allclose(np.load(path), np.load(DEMO / "probabilities.npy"), atol=1e-5)


def assert_package_runs_the_demo(python, folder):
    model, images = DEMO / "model.tosa", DEMO / "images.npy"
    script = f"""
import numpy, tosavk
numpy.save("result.npy", tosavk.load({str(model)!r}).run(numpy.load({str(images)!r}))[0])
print(open("/proc/self/maps").read())
"""
    mapped = use(python, "-c", script, cwd=folder)
    assert_demo_result(folder / "result.npy")
    ours = re.findall(r"/\S*(?:glslang|fmt|libvulkan\.so)\S*", mapped)
    assert ours and all("/site-packages/tosavk/lib/" in path for path in ours)
    use(python.with_name("tosavk"), "run", model, "-i", images, "-o", "out", cwd=folder)
    assert_demo_result(folder / "out/output_0.npy")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip(new_python(folder), "wheel", "--no-deps", ROOT, folder=folder)
    (path,) = folder.glob("tosavk-*.whl")
    return path


@pytest.mark.full
def test_the_wheel(wheel, tmp_path):
    python = new_python(tmp_path)
    pip(python, "install", wheel, folder=tmp_path)
    assert_package_runs_the_demo(python, tmp_path)
    assert {"tosavk/py.typed", "tosavk/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    (package,) = tmp_path.glob("venv/lib/*/site-packages/tosavk")
    for binary in [*package.glob("*.so"), *package.glob("bin/*"), *package.glob("lib/*")]:
        assert re.fullmatch(
            r"\$ORIGIN[^:]*\n", subprocess.check_output(["patchelf", "--print-rpath", binary], text=True)
        )


@pytest.mark.full
def test_pip_install_from_git(tmp_path):
    python = new_python(tmp_path)
    pip(python, "install", f"git+{ROOT.as_uri()}", folder=tmp_path)
    assert_package_runs_the_demo(python, tmp_path)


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
    loader = os.environ["TOSAVK_VULKAN_LOADER"]
    use(program, DEMO / "model.tosa", "in", "out", cwd=folder, TOSAVK_VULKAN_LOADER=loader)
    np.save(
        folder / "out.npy",
        np.fromfile(folder / "out", "f4").reshape(np.load(DEMO / "probabilities.npy").shape),
    )
    assert_demo_result(folder / "out.npy")


def test_the_installed_command(prefix, tmp_path):
    call = ["run", DEMO / "model.tosa", "-i", DEMO / "images.npy", "-o", "out"]
    use(prefix / "bin/tosavk", *call, cwd=tmp_path, TOSAVK_VULKAN_LOADER=os.environ["TOSAVK_VULKAN_LOADER"])
    assert_demo_result(tmp_path / "out/output_0.npy")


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


@pytest.fixture(scope="module")
def with_torch(wheel, tmp_path_factory):
    """Runs Python with the installed wheel and what the examples need."""
    folder = tmp_path_factory.mktemp("torch")
    where = [
        ROOT / "dev",
        "python",
        ROOT / "examples/requirements.txt",
        "-c",
        "import sys; print(sys.executable)",
    ]
    python = subprocess.check_output(where, text=True).strip()
    pip(python, "install", "--no-deps", "--target", "site", wheel, folder=folder)
    environment = {name: value for name, value in os.environ.items() if name != "TOSAVK_VULKAN_LOADER"}
    environment["PYTHONPATH"] = str(folder / "site")
    return lambda *arguments: subprocess.check_output(
        [python, *arguments], cwd=folder, env=environment, text=True
    )


@pytest.mark.full
def test_labelling_a_photograph(with_torch):
    find = "from matplotlib import cbook; print(cbook.get_sample_data('grace_hopper.jpg', asfileobj=False))"
    assert "military uniform" in with_torch(ROOT / "examples/label_photo.py", with_torch("-c", find).strip())


@pytest.mark.full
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


@pytest.mark.full
def test_pytorch_tensors_and_int8_scales(with_torch, samples):
    with_torch(Path(__file__).with_name("torch_checks.py"), samples)
