"""The `tosavk` command of a wheel, which hands over to the native program."""

import sys
from pathlib import Path

from . import _system


def main() -> None:
    _system.hand_over(Path(__file__).parent / "bin/tosavk", sys.argv[1:])


if __name__ == "__main__":
    main()
