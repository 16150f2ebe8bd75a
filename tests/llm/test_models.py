"""The checks that need PyTorch or transformers, in environments that have them."""

from pathlib import Path

import pytest

from tests.environments import TORCH, run_checks

FILES = {path.name.removesuffix("_checks.py"): path for path in Path(__file__).parent.glob("*_checks.py")}
WITHOUT_TORCH = ["text", "chat", "server"]


@pytest.mark.full
@pytest.mark.parametrize("name", sorted(FILES.keys() - WITHOUT_TORCH))
def test_checks(name):
    run_checks(TORCH, FILES[name])


def test_text_and_serving():
    run_checks("tests/llm/requirements.txt", *(FILES[name] for name in WITHOUT_TORCH))
