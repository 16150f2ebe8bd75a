"""The property of a model with dynamic dimensions: one load is right at every shape, whatever ran before."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pytest
import tosavk

from tests.onnx.graphs import assert_close

REFUSALS = (tosavk.InputError, tosavk.InvalidModelError, tosavk.UnsupportedError)


@dataclass(frozen=True)
class Axis:
    usual: int  # Its size while others vary.
    alike: tuple[int, int]  # Far apart, but in one class unless something pins it.
    few: Sequence[int]  # What a quick check also tries.
    more: Sequence[int]  # What a thorough one adds.


def axis(usual):
    return Axis(usual, (67, 115), (0, 1, 4), (2, 3, 8, 9, 16, 23, 32, 33, 128, 129))


@dataclass
class OpenModel:
    file: bytes
    axes: dict[str, Axis]
    draw: Callable  # Gives the inputs by name, from a generator and the axes' sizes.
    oracle: Callable  # Gives the outputs, from those.
    pinned: set[str] = field(default_factory=set)  # Axes that may need a plan for each size.
    compare: Callable = assert_close


def outcome(run):
    """Results, or the message of a refusal."""
    try:
        return run()
    except REFUSALS as error:
        return str(error)


class Walk:
    """One loaded model, which is judged at each shape that it visits. A shape is a size for each axis."""

    def __init__(self, case, device, seed, dtype):
        self.case, self.device, self.seed, self.dtype = case, device, seed, dtype
        self.model = self.load()
        self.outcomes, self.plans = {}, {}

    def load(self, **options):
        return tosavk.load(self.case.file, self.device, dtype=self.dtype, **options)

    def sizes(self, shape):
        return dict(zip(self.case.axes, shape, strict=True))

    def inputs(self, shape):
        return self.case.draw(np.random.default_rng([self.seed, *shape]), self.sizes(shape))

    def run(self, model, shape):
        try:
            return outcome(lambda: model.run(**self.inputs(shape)))
        except tosavk.Error as error:
            error.add_note(f"at {self.sizes(shape)}")
            raise

    def visit(self, shape):
        """Gives what tells the shape's class from others, or None if it is refused."""
        if shape not in self.outcomes:
            self.outcomes[shape] = self.run(self.model, shape)
            self.plans[shape] = None if isinstance(self.outcomes[shape], str) else self.model.plan
        plan = self.plans[shape]
        return plan and ((plan.dimensions, plan.guards) if plan.dimensions else shape)

    def find_boundary(self, low, high):
        """Visits both sides of a guard between two shapes that differ in one axis, if their classes do."""
        while self.visit(low) != self.visit(high):
            middle = tuple((a + b) // 2 for a, b in zip(low, high, strict=True))
            if middle == low:
                break
            low, high = (middle, high) if self.visit(middle) == self.visit(low) else (low, middle)

    def expected(self, shape):
        """None where the oracle refuses, and for empty inputs, on which it may crash."""
        if all(shape):
            with suppress(Exception):
                return self.case.oracle(self.inputs(shape))
        return None

    def judge(self, shape, always_twin):
        ours, expected, inputs = self.outcomes[shape], self.expected(shape), self.inputs(shape)
        is_refused = isinstance(ours, str)
        if not is_refused and expected is not None and all(array.size for array in expected):
            self.case.compare(ours, expected)
            if not always_twin:
                return
        shapes = {name: array.shape for name, array in inputs.items()}
        twin = outcome(lambda: self.load(shapes=shapes).run(**inputs))
        assert isinstance(twin, str) == is_refused, ours if is_refused else f"a fixed load refuses: {twin}"
        if not is_refused:
            self.case.compare(ours, twin)

    def pins(self, shape):
        plan = self.plans[shape]
        equalities = [f"{d.name} = {d.equals}, for {d.cause}" for d in plan.dimensions if d.equals]
        return [*plan.fallbacks, *equalities, *(f"{g.condition}, for {g.cause}" for g in plan.guards)]


def check(case, device, thorough, seed=0, dtype="float32"):
    """Sweeps each axis in random order, and judges every result. Then a second load takes another order.

    A thorough check also finds the guards between the sizes, varies all axes at once, and loads the model
    at every shape as a fixed one.
    """
    rng, walk = np.random.default_rng(seed), Walk(case, device, seed, dtype)
    axes = list(case.axes.values())
    usual = tuple(axis.usual for axis in axes)

    def along(index, sizes):
        return [(*usual[:index], size, *usual[index + 1 :]) for size in sorted(sizes)]

    def shuffled(shapes):
        return [shapes[index] for index in rng.permutation(len(shapes))]

    tried = [{axis.usual, *axis.alike, *axis.few, *(axis.more if thorough else ())} for axis in axes]
    sweeps = [along(*pair) for pair in enumerate(tried)]
    shapes = [shape for sweep in sweeps for shape in sweep]
    if thorough:
        # Equal sizes come first in their class or later, and a guard may wrongly keep them so.
        shapes += [(size,) * len(axes) for size in sorted(set.intersection(*tried))[:-2]]
        shapes += [tuple(int(rng.choice(sorted(sizes)[:-2])) for sizes in tried) for _ in axes[1:] * 3]
    for shape in shuffled(shapes):
        walk.visit(shape)
    for sweep in sweeps if thorough else ():
        for pair in pairwise(sweep):
            walk.find_boundary(*pair)

    assert walk.expected(usual) is not None, "the oracle refuses the usual shape"
    for shape in walk.outcomes:
        try:
            walk.judge(shape, thorough or shape == usual)
        except AssertionError as error:
            error.add_note(f"at {walk.sizes(shape)}")
            raise

    second = walk.load()
    name, array = next(iter(walk.inputs(usual).items()))
    for shape in shuffled(list(walk.outcomes)):
        with pytest.raises(tosavk.InputError, match=name):
            second.run(**walk.inputs(usual) | {name: array[None]})
        again, first = walk.run(second, shape), walk.outcomes[shape]
        assert bits(again) == bits(first), f"the bits at {walk.sizes(shape)} depend on what ran before"

    pins = {}
    for index, (name, axis) in enumerate(case.axes.items()):
        low, high = along(index, axis.alike)
        assert walk.visit(low) and walk.visit(high), (walk.outcomes[low], walk.outcomes[high])
        if name not in case.pinned and walk.visit(low) != walk.visit(high):
            pins[name] = walk.pins(low)
    assert not pins, f"pinned: {pins}"


def bits(results):
    return None if isinstance(results, str) else [(array.shape, array.tobytes()) for array in results]
