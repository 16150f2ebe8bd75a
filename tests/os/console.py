"""A console of Windows that tests can read and type in."""

import ctypes
import io
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from ctypes import wintypes

ESCAPE_SEQUENCES = 0x4
PARENT = -1
KEEPER = "import signal, sys; signal.signal(2, signal.SIG_IGN); print(flush=True); sys.stdin.read()"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Console:
    def __init__(self, kernel, screen):
        import msvcrt

        self._kernel, self.screen = kernel, screen
        self._handle = wintypes.HANDLE(msvcrt.get_osfhandle(screen.fileno()))
        assert kernel.SetConsoleMode(self._handle, self._mode() & ~ESCAPE_SEQUENCES)

    def _mode(self):
        mode = wintypes.DWORD()
        assert self._kernel.GetConsoleMode(self._handle, ctypes.byref(mode))
        return mode.value

    def takes_escape_sequences(self):
        return bool(self._mode() & ESCAPE_SEQUENCES)

    def text(self):
        cells, count = ctypes.create_unicode_buffer(8000), wintypes.DWORD()
        assert self._kernel.ReadConsoleOutputCharacterW(
            self._handle, cells, len(cells), 0, ctypes.byref(count)
        )
        return cells[: count.value]

    def press_ctrl_c(self):
        assert self._kernel.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)


@contextmanager
def own_console():
    """Moves this process to a new, hidden console, which its children then share."""
    kernel, pipe = ctypes.WinDLL("kernel32"), subprocess.PIPE
    keeping = [sys.executable, "-c", KEEPER]
    with subprocess.Popen(
        keeping, stdin=pipe, stdout=pipe, creationflags=subprocess.CREATE_NO_WINDOW
    ) as keeper:
        keeper.stdout.readline()
        kernel.FreeConsole()
        assert kernel.AttachConsole(keeper.pid)
        kernel.SetConsoleCtrlHandler(None, False)  # A background job inherits "ignore".
        # Attaching has dropped Python's handler, and this one is not inherited.
        ignore = ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)(lambda _: True)
        kernel.SetConsoleCtrlHandler(ignore, True)
        try:
            with io.FileIO("CONOUT$", "r+") as screen:
                yield Console(kernel, screen)
        finally:
            kernel.SetConsoleCtrlHandler(ignore, False)
            kernel.FreeConsole()
            kernel.AttachConsole(PARENT)
