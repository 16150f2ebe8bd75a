"""Runs the examples of README.md and docs/, in a folder that holds the demo's files.

Of `sh` blocks it runs the lines that call `tosavk`. A page's `python` blocks run as one script, in the
long tests if any imports PyTorch. `c` and `cpp` blocks with a `main` are built and run. A block that
follows the line `<!-- not run -->` is left out.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(
        r"(<!-- not run -->\s*)?^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )
    return [code for skipped, language, code in found if language in languages and not skipped]


def commands(page):
    text = "".join(blocks(page, "sh", "bash", "console")).replace("\\\n", "")
    return re.findall(r"^(?:\$ )?(?:\./dev exec )?(tosavk .*)", text, re.MULTILINE)


def scripts():
    for page in PAGES:
        code = blocks(page, "python")
        plain = [block for block in code if "torch" not in block]
        # Blocks that come after an export may need its file.
        if plain and plain[0] == code[0]:
            yield pytest.param("\n".join(plain), [sys.executable], id=page.name)
        if plain != code:
            python = [ROOT / "dev", "python", ROOT / "examples/requirements.txt"]
            yield pytest.param("\n".join(code), python, id=f"{page.name}-torch", marks=pytest.mark.full)


def programs():
    for page in PAGES:
        for language, flags in {"c": ["-std=c99", "-ltosavk"], "cpp": ["-std=c++23", "-ltosavk_cpp"]}.items():
            for code in blocks(page, language):
                if "int main(" in code:
                    yield pytest.param(code, language, flags, id=f"{page.name}-{language}")


@pytest.fixture(autouse=True)
def demo_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/demo", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples/demo", tmp_path / "examples/demo")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands(page):
    subprocess.run(["bash", "-euxo", "pipefail", "-c", "\n".join(commands(page))], check=True)


@pytest.mark.parametrize(("script", "python"), list(scripts()))
def test_python(script, python):
    subprocess.run([*python, "-c", script], check=True)


@pytest.mark.parametrize(("code", "language", "flags"), list(programs()))
def test_native(code, language, flags):
    Path(f"main.{language}").write_text(code)
    paths = [f"-I{ROOT}/include", f"-L{ROOT}/build/lib", f"-Wl,-rpath,{ROOT}/build/lib"]
    subprocess.run(["cc" if language == "c" else "c++", f"main.{language}", *paths, *flags], check=True)
    subprocess.run(["./a.out"], check=True)
