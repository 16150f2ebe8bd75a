"""Debian's packages of other Vulkan drivers, unpacked into the toolchain. Nothing is installed."""

import os
import platform
import subprocess
import tempfile
from pathlib import Path

import pytest

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror():
    """The system's own source of Debian's packages."""
    if platform.freedesktop_os_release()["ID"] != "debian":
        pytest.skip("needs Debian's packages")
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Component: main"]
    sources = subprocess.check_output(query, text=True).split()
    found = [source for source in sources if source.endswith("/debian/")]
    assert found, "the lanes for other drivers need Debian's archive among apt's sources"
    return found[0]


def unpacked(name, suites, packages, *, alone=False, architecture="amd64", source=None):
    """The root of the files of `packages`, from the last of `suites`, and unless `alone` of all they need.

    The archives of a `source` package lie at its top.
    """
    root = Path(os.environ["TOSAVK_TOOLCHAIN"], "drivers", name)
    if root.exists():
        return root
    root.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as folder:
        staging = Path(folder)
        for part in ("lists/partial", "archives/partial", "none", "root"):
            (staging / part).mkdir(parents=True)
        lines = [f"deb [signed-by={KEYRING}] {mirror()} {suite} main\n" for suite in suites]
        if source:
            lines.append(lines[-1].replace("deb", "deb-src", 1))
        (staging / "sources.list").write_text("".join(lines))
        (staging / "status").touch()
        settings = {
            "Dir::Etc::SourceList": staging / "sources.list",
            "Dir::Etc::SourceParts": staging / "none",
            "Dir::State::Lists": staging / "lists",
            "Dir::State::Status": staging / "status",
            "Dir::Cache": staging,
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "Debug::NoLocking": 1,
            "APT::Sandbox::User": "root",
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        fetch = ["download"] if alone else ["install", "--download-only", "--no-install-recommends"]
        for command in (["update"], [*fetch, "--target-release", suites[-1], *packages]):
            subprocess.run([*apt, *command], cwd=staging / "archives", check=True)
        if source:
            subprocess.run([*apt, "source", "--download-only", source], cwd=staging / "root", check=True)
        for package in staging.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, staging / "root"], check=True)
        (staging / "root").rename(root)
    return root
