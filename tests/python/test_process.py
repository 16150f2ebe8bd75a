"""What shows only in a process of its own: the GIL, Ctrl-C, fork and exit."""

import ast
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tosavk._native

PRELUDE = """
import asyncio, os, signal, sys, threading, time
import numpy as np, tosavk
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
model = tosavk.load(sys.argv[1], "software")
endless = 2**31 - 1, np.zeros((1, 64, 64), "f4")
"""


@pytest.fixture
def python(samples):
    def run(script):
        command = [sys.executable, "-c", PRELUDE + script, samples / "countdown.tosa"]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run


def test_other_threads_run_during_a_wait(python):
    # With this interval, only a release of the GIL lets the second thread in.
    done = python("""
sys.setswitchinterval(1000)
go = threading.Event()
threading.Thread(target=lambda: (go.wait(), print("in", flush=True), os._exit(0))).start()
submission = model.submit(*endless)
go.set()
submission.wait()
""")
    assert (done.returncode, done.stdout) == (0, "in\n")


@pytest.mark.linux
def test_falling_back_to_software_is_said_once(python, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", os.environ["VK_ADD_DRIVER_FILES"])
    done = python("tosavk.load(sys.argv[1]); tosavk.load(sys.argv[1])")
    assert re.fullmatch("tosavk: no GPU found.*\n", done.stderr)


@pytest.mark.posix
def test_ctrl_c_ends_a_run(python):
    done = python("threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start(); model.run(*endless)")
    assert done.returncode == -signal.SIGINT
    assert done.stderr.endswith("KeyboardInterrupt\n")


@pytest.mark.posix
@pytest.mark.parametrize("call", ["model.run(*endless)", "model.submit(*endless).wait()"])
def test_ctrl_c_leaves_the_model_free(python, call):
    done = python(f"""
model = tosavk.load(sys.argv[1], "software", limits={{"max_loop_iterations": 2**40}})
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    {call}
except KeyboardInterrupt:
    model.reset()
    print(model.run(3, endless[1])[0])
""")
    assert (done.returncode, done.stdout) == (0, "0\n")


@pytest.mark.posix
def test_ctrl_c_ends_the_wait_for_a_turn(python):
    done = python("""
model = tosavk.load(sys.argv[1], "software", limits={"max_loop_iterations": 2**40})
from concurrent.futures import ThreadPoolExecutor
first = model.submit(*endless)
behind = list(ThreadPoolExecutor(63).map(lambda _: model.submit(0, endless[1]), range(63)))
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    model.submit(*endless)
except KeyboardInterrupt:
    first.stop()
    print(model.run(3, endless[1])[0])
""")
    assert (done.returncode, done.stdout) == (0, "0\n")


@pytest.mark.posix
@pytest.mark.parametrize("before", ["model.run(3, endless[1])", "pending = model.submit(*endless)"])
def test_a_forked_child_is_refused_the_parents_device_and_can_open_its_own(python, before):
    done = python(f"""
tensor = model.device.tensor([1.0])
{before}
if os.fork() == 0:
    signal.alarm(100)
    for use in (lambda: model.run(3, endless[1]), tensor.numpy, model.reset):
        try:
            use()
        except tosavk.DeviceError as error:
            print("forked" in str(error))
    del model, tensor
    print(tosavk.load(sys.argv[1], "software").run(3, endless[1])[0])
    sys.exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]), tensor.numpy())
""")
    assert done.stdout.split() == ["True", "True", "True", "0", "7", "[1.]"], done.stderr


@pytest.mark.posix
def test_a_forked_child_does_not_wait_for_the_parents_threads(python):
    done = python("""
asyncio.run(model.run_async(3, endless[1]))
if os.fork() == 0:
    signal.alarm(100)
    try:
        asyncio.run(model.run_async(3, endless[1]))
    except tosavk.DeviceError:
        os._exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]))
""")
    assert (done.returncode, done.stdout) == (0, "7\n")


@pytest.mark.posix
def test_a_forked_child_that_merely_exits(python):
    done = python("""
model.run(3, endless[1])
if os.fork() == 0:
    signal.alarm(100)
    sys.exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]), model.run(3, endless[1])[0])
""")
    assert (done.returncode, done.stdout) == (0, "7 0\n")


@pytest.mark.posix
def test_children_forked_while_the_driver_compiles(python):
    # They all wait for the last, so that the forks come closely enough to meet the compiler's locks.
    done = python("""
start, starter = os.pipe()
pending = model.submit(*endless)
for _ in range(24):
    if os.fork() == 0:
        signal.alarm(100)
        os.read(start, 1)
        sys.exit(int(tosavk.load(sys.argv[1], "software").run(3, endless[1])[0]) + 7)
os.write(starter, bytes(24))
print({os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(24)})
""")
    assert (done.returncode, done.stdout) == (0, "{7}\n")


@pytest.mark.posix
def test_ctrl_c_ends_a_load(python, samples, tmp_path):
    # Signals keep coming, and the first to find a kernel in the cache acts as Ctrl-C.
    done = python(f"""
def interrupt(*_):
    if os.listdir({str(tmp_path)!r}):
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.raise_signal(signal.SIGINT)
device = tosavk.Device("software", without="fusion", cache={str(tmp_path)!r})
signal.signal(signal.SIGALRM, interrupt)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
tosavk.load({str(samples / "many_kernels.tosa")!r}, device)
""")
    assert done.returncode == -signal.SIGINT
    assert done.stderr.endswith("KeyboardInterrupt\n")
    assert 0 < len(list(tmp_path.iterdir())) < len(tosavk.inspect(samples / "many_kernels.tosa").outputs)


@pytest.mark.parametrize(
    "script",
    [
        "pending = model.submit(*endless); tensor = model.device.tensor([1.0])",
        "threading.Thread(target=model.run, args=endless, daemon=True).start(); time.sleep(0.3)",
    ],
)
def test_exit_with_work_in_flight(python, script):
    done = python(script)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_stub_lists_what_the_module_has():
    def public(thing):
        return {name for name in vars(thing) if not name.startswith("_")}

    def declared(node):
        return {item.name: item for item in node.body if isinstance(item, ast.ClassDef | ast.FunctionDef)}

    tree = ast.parse(Path(tosavk._native.__file__).with_name("_native.pyi").read_text())
    stub = {name: node for name, node in declared(tree).items() if not name.startswith("_")}
    typed = {item.target.id for item in tree.body if isinstance(item, ast.AnnAssign)}
    assert stub.keys() | {name for name in typed if not name.startswith("_")} == public(tosavk._native)
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert declared(node).keys() - {"__init__"} == public(getattr(tosavk._native, name))
    assert all(hasattr(tosavk, name) for name in tosavk.__all__)
