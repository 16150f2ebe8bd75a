"""Windows. posix.py says what each name is for."""

import ctypes
import io
import os
import signal
import struct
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

_SHORT_PATH = 160  # Of the 260 characters that Windows allows by default.
_EXTENDED = "\\\\?\\"
_ESCAPE_SEQUENCES = 0x4  # ENABLE_VIRTUAL_TERMINAL_PROCESSING
_EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, and its flag.


def after_fork(in_child: Callable[[], object]) -> None:
    """There are no forks."""


def unlimited(path: str | os.PathLike[str]) -> Path:
    full = os.path.abspath(path)
    if len(full) < _SHORT_PATH or full.startswith(_EXTENDED):
        return Path(path)
    return Path(_EXTENDED + ("UNC" + full[1:] if full.startswith("\\\\") else full))


def legible(folder: Path) -> Path:
    # The code page lacks most scripts. A volume that keeps no short names gives the long one.
    short = ctypes.create_unicode_buffer(1 << 15)
    if str(folder).isascii() or not ctypes.WinDLL("kernel32").GetShortPathNameW(
        str(folder), short, len(short)
    ):
        return folder
    return Path(short.value)


def hand_over(program: Path, arguments: list[str]) -> NoReturn:
    # `os.execv` would return to the shell at once. Ctrl-C reaches both processes, and the program decides.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _end_children_with_this_process()
    status = subprocess.call([program.with_suffix(".exe"), *arguments])
    sys.exit(ctypes.c_int32(status).value)


def _end_children_with_this_process() -> None:
    kernel = ctypes.WinDLL("kernel32")
    kernel.CreateJobObjectW.restype = wintypes.HANDLE
    job, itself = wintypes.HANDLE(kernel.CreateJobObjectW(None, None)), wintypes.HANDLE(-1)
    limits = struct.pack("16xI124x", _KILL_ON_JOB_CLOSE)
    kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
    kernel.AssignProcessToJobObject(job, itself)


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
