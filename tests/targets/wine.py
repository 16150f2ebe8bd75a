"""Windows as Wine plays it, on the toolchain's lavapipe. Nothing is installed."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.drivers.debian import unpacked
from tools.targets import ROOT, TARGETS, made, run

FOLDER = TARGETS["windows-x86_64"].folder
LIBRARIES = "usr/lib/x86_64-linux-gnu"
REQUIREMENTS = [ROOT / "tests/onnx/requirements.txt", ROOT / "tests/llm/requirements.txt"]


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def debians_wine():
    """The root of its files, which are made to work where they lie."""
    root = unpacked("wine", ["trixie"], ["wine64", "wine", "libvulkan1"])
    programs, libraries = root / "usr/lib/wine", root / LIBRARIES
    if not (link := root / "usr/share/wine/wine").exists():
        # It needs a newer C library than the system may have, and starts its own programs.
        for program in "wine64", "wineserver64":
            interpreter = ["--set-interpreter", libraries / "ld-linux-x86-64.so.2"]
            run("patchelf", *interpreter, "--force-rpath", "--set-rpath", libraries, programs / program)
        (programs / "wineserver64").replace(programs / "wineserver")  # That was a script with a fixed path.
        link.symlink_to(".")  # Its server looks there for its tables.
    return root


def packages():
    """What the tests need beside the wheel."""

    def install(folder):
        windows = ["--platform", "win_amd64", "--python-version", "3.12", "--only-binary", ":all:"]
        # pip goes by this system to decide what only Windows needs.
        wanted = ["pip", "colorama", *(f"--requirement={file}" for file in REQUIREMENTS)]
        run(
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-compile",
            "--target",
            folder,
            *windows,
            *wanted,
        )

    return made(FOLDER / "packages", [file.read_text() for file in REQUIREMENTS], install)


class Wine:
    def __init__(self):
        self.root, prefix = debians_wine(), FOLDER / "prefix"
        # Windows' programs would take this system's paths and drivers for their own.
        dropped = ("PYTHON", "VK_", "TOSAVK_VULKAN_LOADER", "TOSAVK_CACHE")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self.environment |= {
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            # NumPy needs Microsoft's C library, which comes with Python. The others would ask to install.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
            "VK_DRIVER_FILES": os.environ["VK_ADD_DRIVER_FILES"],
            "XDG_RUNTIME_DIR": str(prefix),
            "LC_ALL": "C.UTF-8",
            "TOSAVK_TEST_VALIDATION": "0",  # Wine offers no layers.
        }
        if corpus := os.environ.get("TOSAVK_CORPUS"):
            self.environment["TOSAVK_CORPUS"] = on_windows(Path(corpus).resolve())
        made(prefix, self.root, self._boot)

    def _boot(self, prefix):
        system = prefix / "drive_c/windows/system32"
        for folder in self.root / LIBRARIES / "wine/x86_64-windows", system:
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.root / "usr/x86_64-w64-mingw32/lib/zlib1.dll", folder)
        self("wineboot")
        self._server("--wait")

    def _server(self, option):
        subprocess.run([self.root / "usr/lib/wine/wineserver", option], env=self.environment)

    @contextmanager
    def running(self):
        """Or else each program would start Wine's services again, and they would keep its pipes open."""
        self._server("--persistent")
        self("cmd", "/c", "exit", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            yield self
        finally:
            self._server("--kill")
            for left in FOLDER.glob("prefix/drive_c/users/*/AppData/Local/Temp/pytest-*"):
                shutil.rmtree(left)

    def __call__(self, *command, cwd=ROOT, env=None, **options):
        """Fails unless the program succeeds."""
        words = [on_windows(word) if isinstance(word, Path) else word for word in command]
        environment = self.environment | (env or {})
        # Wine ends only the thread whose stack overflows, and the program then hangs.
        options["timeout"] = 600
        return subprocess.run(
            [self.root / "usr/lib/wine/wine64", *words], cwd=cwd, env=environment, check=True, **options
        )

    def install(self, wheel, folder):
        """Makes a virtual environment with Windows' own Python and pip, and activates it."""
        self(FOLDER / "python/python.exe", "-m", "venv", "--clear", "--without-pip", folder)
        self.environment["WINEPATH"] = on_windows(folder / "Scripts")
        self.package = folder / "Lib/site-packages/tosavk"
        # Python gives up on WMI if that answers late, as Wine's does on a busy machine, and may then hang.
        start_up = f"{on_windows(packages())}\nimport sys; sys.modules['_wmi'] = None\n"
        (folder / "Lib/site-packages/tests.pth").write_text(start_up)
        self(
            folder / "Scripts/python.exe",
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-compile",
            "--no-index",
            wheel,
        )
