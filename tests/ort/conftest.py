import re
from dataclasses import dataclass

import pytest


@dataclass
class Opened:
    session: object
    taken: int
    nodes: int
    parts: int


@pytest.fixture
def open_session(capfd):
    """Makes a session with the plugin, in which a failure of the plugin is an error."""
    import onnxruntime
    import tosavk.ort

    tosavk.ort.register()

    def make(file, session_options=None, **options):
        capfd.readouterr()
        providers = [(tosavk.ort.get_ep_name(), {"device": "software", "log": "stderr"} | options)]
        session = onnxruntime.InferenceSession(file, session_options, providers, enable_fallback=0)
        share = re.search(r"took (\d+) of (\d+) nodes.*, in (\d+) part", capfd.readouterr().err)
        # ONNX Runtime asks no provider about a graph that it has folded to constants.
        return Opened(session, *map(int, share.groups() if share else (0, 0, 0)))

    return make


@pytest.fixture
def agrees(open_session, capfd):
    """Compares the plugin with the CPU provider on each set of inputs. No run may fall back."""
    from tests.onnx.graphs import assert_close, oracle

    def check(file, *feeds, tolerance=1e-5, **options):
        opened = open_session(file, **options)
        for inputs in feeds:
            assert_close(opened.session.run(None, inputs), oracle(file, inputs), tolerance)
        assert "tosavk:" not in capfd.readouterr().err
        return opened.taken, opened.nodes, opened.parts

    return check
