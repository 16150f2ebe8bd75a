"""A Hugging Face model as a module with the inputs and outputs of decoder.py, and its cache as buffers."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch
from torch._export.utils import _compiling_state_context
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from transformers.cache_utils import Cache, DynamicCache

from .._model_cache import StateShapes, is_recurrent, with_context
from . import experts
from .cache import LayerState
from .recurrence import Run
from .rotary import Rotaries
from .rules import replacing_rules

# FP32 holds every position up to this.
LONGEST_CONTEXT = 2**24


class Stepper(torch.nn.Module):
    """Serves any context up to `limit`. It is called through `functional_call`, with a `blank_state`."""

    def __init__(self, model: torch.nn.Module, limit: int) -> None:
        super().__init__()
        if not model._supports_default_dynamic_cache():
            raise ValueError("it keeps its state in a form of its own")
        self.model = model
        self.rotaries = Rotaries(model, limit)
        # One token shows which state each layer keeps, and in which shapes.
        probe = DynamicCache(config=model.config)
        with self.faked(), self.rotaries.applied(model, torch.ones(())):
            model(input_ids=torch.zeros(1, 1, dtype=torch.int64), cache=probe, use_cache=True)
        for module in model.modules():
            if any(isinstance(value, FakeTensor) for value in vars(module).values()):
                raise ValueError(f"its {type(module).__name__} keeps state outside the cache")
        self.cache = torch.nn.ModuleList(map(LayerState, probe.layers))
        self.state: StateShapes = {name: [*x.shape] for name, x in self.cache.named_buffers("cache")}
        if not self.state:
            raise ValueError("it keeps no state in its cache")
        self._is_recurrent = is_recurrent(self.state)

    @contextmanager
    def faked(self) -> Iterator[None]:
        """Inside, the model runs as it is traced, and computes only shapes."""
        fakes = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
        with fakes, _compiling_state_context(), experts.applied(self.model):
            yield

    def blank_state(self, context: int, without: Collection[str] = ()) -> dict[str, torch.Tensor]:
        shapes = with_context(self.state, context)
        return {name: torch.zeros(shape) for name, shape in shapes.items() if name not in without}

    def words(self, tokens: Sequence[int], start: int = 0, source: int = 0, target: int = 0) -> torch.Tensor:
        """For a run that ends a text, and has no padding."""
        slots = (source, target, len(tokens)) if self._is_recurrent else ()
        return torch.tensor([*tokens, *slots, start, len(tokens) - 1], dtype=torch.int32)

    def forward(self, words: torch.Tensor) -> dict[str, torch.Tensor]:
        words = words.long()
        # The bounds let the importer compute positions in 32 bits. One past the cache still fails the run.
        start, last = words[-2].clamp(0, LONGEST_CONTEXT), words[-1:].clamp(0, LONGEST_CONTEXT)
        tokens = words[: -5 if self._is_recurrent else -2]
        run = Run(words[-5:-2], start, tokens.shape[0]) if self._is_recurrent else None
        positions = start + torch.arange(tokens.shape[0])
        length, last = start + last[0] + 1, last.clamp(max=tokens.shape[0] - 1)
        rules = replacing_rules(self.model, run) if run else nullcontext()
        with self.rotaries.applied(self.model, length), rules:
            output = self.model(
                input_ids=tokens[None],
                position_ids=positions[None],
                cache=Cache([state.layer(positions, run) for state in self.cache]),
                use_cache=True,
                logits_to_keep=last,
            )
        # A model that knows no `logits_to_keep` gives them all.
        logits = (output.logits[0] if output.logits.shape[1] == 1 else output.logits[0, last])[0]
        best = torch.where(logits.amax(0, keepdim=True).isfinite(), logits.argmax(0, keepdim=True), -1)
        return {"best": best, "logits": logits}
