"""Windows. posix.py says what each name is for."""

import ctypes
import io
import signal
import subprocess
import sys
from collections.abc import Callable
from ctypes import wintypes
from pathlib import Path
from typing import NoReturn, TextIO

assert sys.platform == "win32"  # So that type checkers elsewhere skip the rest.

import msvcrt  # noqa: E402

PLUGIN = "tosavk_ort.dll"
MOVES_FOLDERS_IN_USE = False

_ESCAPE_SEQUENCES = 0x4  # ENABLE_VIRTUAL_TERMINAL_PROCESSING


def after_fork(in_child: Callable[[], object]) -> None:
    """There are no forks."""


def hand_over(program: Path, arguments: list[str]) -> NoReturn:
    # `os.execv` would return to the shell at once. Ctrl-C reaches both processes, and the program decides.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    status = subprocess.call([program.with_suffix(".exe"), *arguments])
    sys.exit(ctypes.c_int32(status).value)


def is_terminal(stream: TextIO) -> bool:
    if not stream.isatty():
        return False
    # NUL passes for one too.
    kernel, mode = ctypes.WinDLL("kernel32"), wintypes.DWORD()
    console = wintypes.HANDLE(msvcrt.get_osfhandle(stream.fileno()))
    if not kernel.GetConsoleMode(console, ctypes.byref(mode)):
        return False
    return not stream.writable() or bool(kernel.SetConsoleMode(console, mode.value | _ESCAPE_SEQUENCES))


def use_utf8_streams() -> None:
    # A console is UTF-8 already, but a file or a pipe would get a code page that lacks most scripts.
    for stream, encoding in (sys.stdin, "utf-8-sig"), (sys.stdout, "utf-8"), (sys.stderr, "utf-8"):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="replace")
