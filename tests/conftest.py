import os
import sys
from pathlib import Path

import pytest

from tests.os.system import MARKS
from tests.suites import SUITES, is_in


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long tests")
    parser.addoption("--suite", choices=SUITES, help="run only the long tests of this suite")
    parser.addoption("--shard", default="1/1", metavar="K/N", help="run every Nth test, from the Kth on")
    parser.addoption("--fuzz-seconds", type=int, default=60, help="how long each fuzz target runs")


@pytest.hookimpl(trylast=True)  # Shards divide what -k and -m have left.
def pytest_collection_modifyitems(config, items):
    unwanted = {mark for mark, systems in MARKS.items() if sys.platform not in systems}
    if not config.getoption("--full"):
        unwanted.add("full")
    chosen = [item for item in items if not any(map(item.get_closest_marker, unwanted))]
    if suite := config.getoption("--suite"):
        chosen = [item for item in chosen if is_in(suite, item.nodeid)]
    first, step = map(int, config.getoption("--shard").split("/"))
    chosen = chosen[first - 1 :: step]
    config.hook.pytest_deselected(items=[*{*items} - {*chosen}])
    items[:] = chosen


@pytest.fixture(scope="session")
def corpus():
    """The folder of other people's test files, which is not part of the project."""
    if "TOSAVK_CORPUS" not in os.environ:
        pytest.skip("TOSAVK_CORPUS does not name the folder of outside test files")
    return Path(os.environ["TOSAVK_CORPUS"])


@pytest.fixture(scope="session")
def samples():
    """The folder of the small graphs that tests/samples writes."""
    return Path(__file__).parent.parent / "build/samples"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps tests away from the user's own cache of kernels."""
    os.environ["TOSAVK_CACHE"] = str(tmp_path_factory.mktemp("cache"))
