"""Labels ten handwritten digits with a small network. Any arguments go to `tosavk run`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
SHADES = " ░▒▓█"
ACROSS = 4  # Images that fit in 80 columns.


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        command = ["tosavk", "run", str(HERE / "model.tosa"), "-i", str(HERE / "images.npy"), "-o", folder]
        if status := subprocess.run([*command, *sys.argv[1:]], stdout=subprocess.DEVNULL).returncode:
            return status
        draw(Path(folder, "output_0.npy"))
    return 0


def draw(results: Path) -> None:
    probabilities = np.load(results)
    cards = []
    for image, scores in zip(np.load(HERE / "images.npy")[:, 0], probabilities, strict=True):
        # Two characters make a pixel about square.
        rows = ["".join(SHADES[round(ink * (len(SHADES) - 1))] * 2 for ink in row) for row in image]
        cards.append([*rows, f"{scores.argmax()} ({scores.max():.1%})".center(len(rows[0]))])
    for first in range(0, len(cards), ACROSS):
        print()
        for parts in zip(*cards[first : first + ACROSS], strict=True):
            print("   ".join(parts).rstrip())


if __name__ == "__main__":
    sys.exit(main())
