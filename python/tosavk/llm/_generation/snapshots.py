"""Which slot holds the recurrent state after how many tokens of the cached text.

Such state cannot be rewound as rows of keys can. So it has several slots, and a run reads one and writes
another. A run that fails or is interrupted then spoils nothing, and a slot that is spared is a snapshot, from
which a later text can go on.
"""

_SNAPSHOTS = 2
SLOTS = _SNAPSHOTS + 2

# A chat's next turn may rewrite this many tokens at the end of a prompt, such as those that start thinking.
_TAIL = 8


class Snapshots:
    def __init__(self) -> None:
        self._lengths = [0] * SLOTS  # Zero if it holds nothing. A run at the start of a text reads no state.
        self._spared: list[int] = []  # The lengths to stop at and keep, in ascending order.
        self._target = 0

    def rewind(self, common: int, length: int) -> int:
        """Where to start reading a text of `length` tokens, whose first `common` are cached."""
        self._lengths = [each if each <= common else 0 for each in self._lengths]
        start = max(self._lengths)
        if length - start > 1:
            wanted = {each for each in self._spared if each <= start} | {max(length - _TAIL, start)}
            # Where two texts part, as after a system prompt, a third is likely to.
            if start + _TAIL < common < length - _TAIL:
                wanted.add(common)
            self._spared = sorted(wanted)[-_SNAPSHOTS:]
        return start

    def stop(self, start: int, length: int) -> int:
        """How far a run from `start` may read."""
        return next((each for each in self._spared if start < each < length), length)

    def take(self, start: int) -> tuple[int, int]:
        """The slots that a run from `start` reads and writes."""
        lengths = self._lengths
        shortest = min(each for each in lengths if not each or (each != start and each not in self._spared))
        source, self._target = lengths.index(start), lengths.index(shortest)
        lengths[self._target] = 0
        return source, self._target

    def fill(self, length: int) -> None:
        """That run has ended, and has read up to `length`."""
        self._lengths[self._target] = length
