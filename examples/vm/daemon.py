"""tosavk-vhost in a folder of its own."""

import functools
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parents[2]
CRATE = ROOT / "rust"


@functools.cache
def built(profile: str = "dev") -> Path:
    """A bundle has no sources, and its own daemon."""
    if not CRATE.exists():
        return ROOT / "bin/tosavk-vhost"
    command = ["cargo", "build", "--quiet", "--package=tosavk-vhost", f"--profile={profile}"]
    subprocess.run(command, cwd=CRATE, check=True)
    return CRATE / "target" / ("debug" if profile == "dev" else profile) / "tosavk-vhost"


class Daemon:
    """Serves from entry on. It ends with its one connection, which a process makes by opening `device`."""

    def __init__(self, flags: Sequence[str] = (), profile: str = "dev") -> None:
        self._command = [str(built(profile)), "--socket", "socket", "--metrics", "metrics", *flags]

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="tosavk-vm-"))
        self.device = f"virtio:{self.folder}/socket"
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(self._command, cwd=self.folder, stderr=log)
        while "serving" not in self.read("log"):
            if self.process.poll() is not None:
                cause = self.read("log")
                self.__exit__()
                raise RuntimeError(f"the daemon did not start\n{cause}")
            time.sleep(0.02)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def read(self, name: str) -> str:
        """A file of its folder, such as "log" or "metrics", so far."""
        path = self.folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def metric(self, name: str) -> float:
        """The sum of its series."""
        return sum(
            map(float, re.findall(rf"^tosavk_{name}{{.*}} (\S+)$", self.read("metrics"), re.MULTILINE))
        )
