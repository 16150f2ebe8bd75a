"""All that differs between systems, as src/base/os is for C++."""

import sys

if sys.platform == "win32":
    from .windows import MOVES_FOLDERS_IN_USE, PLUGIN, after_fork, hand_over, is_terminal, use_utf8_streams
else:
    from .posix import MOVES_FOLDERS_IN_USE, PLUGIN, after_fork, hand_over, is_terminal, use_utf8_streams

__all__ = ["MOVES_FOLDERS_IN_USE", "PLUGIN", "after_fork", "hand_over", "is_terminal", "use_utf8_streams"]
