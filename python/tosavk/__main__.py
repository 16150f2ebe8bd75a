"""The commands of a wheel, which hand over to the native programs."""

import sys
from pathlib import Path

from . import _system

_PROGRAMS = Path(__file__).parent / "bin"


def main() -> None:
    _system.hand_over(_PROGRAMS / "tosavk", sys.argv[1:])


def vhost() -> None:
    daemon = _PROGRAMS / "tosavk-vhost"
    if not daemon.exists():
        sys.exit("tosavk-vhost: this package has no daemon, which is built only for Linux, with cargo")
    _system.hand_over(daemon, sys.argv[1:])


if __name__ == "__main__":
    main()
