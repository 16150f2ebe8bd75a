"""Stand-ins for the functions by which transformers' models update recurrent and convolutional state.

Those loop over tokens or chunks in Python, and branch on their number. These serve any number of tokens, and
pass over padding. Each recurrence is one LinearAttention of ONNX.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.nn.functional import silu, softplus
from transformers.activations import ACT2FN

from .recurrence import Run


@contextmanager
def replacing_rules(model: torch.nn.Module, run: Run) -> Iterator[None]:
    """Each file of transformers has its own copies of the functions, which its modules call by name."""
    with ExitStack() as stack:
        for file in {sys.modules[type(module).__module__] for module in model.modules()}:
            for name in _RULES.keys() & vars(file).keys():
                stack.enter_context(mock.patch.object(file, name, partial(_RULES[name], run)))
        yield


def _convolve(
    _: Run,
    conv1d: torch.nn.Conv1d,
    hidden_states: Tensor,
    cache: Any,
    layer_idx: int,
    activation: str | None = None,
    state_idx: int = 0,
    **__: Any,
) -> Tensor:
    """As a sum of delayed rows. Each delay joins its own, which then fuses with the sum and is not stored."""
    past, new = cache.get_conv_state(layer_idx, state_idx).mT, hidden_states.mT
    cache.update_conv_state(hidden_states, layer_idx, state_idx)
    taps = conv1d.weight[:, 0].T
    result = new * taps[-1]
    for delay in range(1, len(taps)):
        result = result + torch.cat([past[:, -delay:], new], 1)[:, :-delay] * taps[-1 - delay]
    if conv1d.bias is not None:
        result = result + conv1d.bias
    return (ACT2FN[activation](result) if activation else result).mT


def _delta_rule(
    run: Run,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    g: Tensor,
    beta: Tensor,
    *,
    initial_state: Tensor,
    use_qk_l2norm_in_kernel: bool = False,
    **_: Any,
) -> tuple[Tensor, Tensor]:
    if use_qk_l2norm_in_kernel:
        query, key = (x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for x in (query, key))
    return _attend(run, query, key, value, initial_state, g, beta, key.shape[-1] ** -0.5)


def _selective_scan(
    run: Run,
    module: Any,
    x: Tensor,
    step: Tensor,
    keys: Tensor,
    queries: Tensor,
    gate: Tensor,
    cache: Any,
    **_: Any,
) -> Tensor:
    """Mamba's. Each channel is a head with one value, and each element of its state has its own decay."""
    x, step, bias = x.mT, step.mT, module.dt_proj.bias
    step = softplus(step if bias is None else step + bias)
    y = _scan(run, module, cache, queries[:, :, None], keys[:, :, None], x[..., None], step)
    return (y * silu(gate.mT)).mT


def _scan_by_heads(
    run: Run, module: Any, x: Tensor, keys: Tensor, queries: Tensor, step: Tensor, cache: Any, **_: Any
) -> Tensor:
    """Mamba 2's, in which a head decays as a whole."""
    step = softplus(step + module.dt_bias).clamp(*module.time_step_limit)
    queries, keys = (each.unflatten(2, (module.n_groups, -1)) for each in (queries, keys))
    return _scan(run, module, cache, queries, keys, x.unflatten(2, (module.num_heads, -1)), step)


def _scan(
    run: Run, module: Any, cache: Any, queries: Tensor, keys: Tensor, x: Tensor, step: Tensor
) -> Tensor:
    state, step = cache.get_recurrent_state(module.layer_idx), step[..., None]
    log_decay = step * -module.A_log.exp().reshape(x.shape[2], -1)
    y, state = _attend(run, queries, keys, x * step, state, log_decay)
    cache.update_recurrent_state(state, module.layer_idx)
    return (y + x * module.D[:, None]).flatten(2)


def _attend(
    run: Run,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    state: Tensor,
    log_decay: Tensor,
    rate: Tensor | None = None,
    scale: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """Takes [1, tokens, heads, width], with perhaps fewer heads of keys. Also gives the next state."""
    (key_heads, key_width), (heads, width) = keys.shape[2:], values.shape[2:]
    queries, values = queries.flatten(2), values.flatten(2)
    # A token with no key and no decay leaves the state as it is.
    keys, log_decay = (torch.where(run.is_text, x.flatten(2), 0) for x in (keys, log_decay))
    # It is stored with the axis last that a step sums over.
    state = state.reshape(1, heads, width, key_width).mT
    operands = [x for x in (queries, keys, values, state, log_decay, rate) if x is not None]
    if torch.compiler.is_exporting():
        counts = {"q_num_heads": key_heads, "kv_num_heads": key_heads, "v_num_heads": heads}
        y, state = torch.onnx.ops.symbolic_multi_out(
            "LinearAttention",
            operands,
            {**counts, "scale": scale, "update_rule": "gated" if rate is None else "gated_delta"},
            dtypes=[values.dtype, state.dtype],
            shapes=[values.shape, state.shape],
        )
    else:
        y, state = _attend_by_token(operands, scale)
    run.is_state_known = True
    return y.unflatten(2, (heads, width)), state.mT


def _attend_by_token(operands: list[Tensor], scale: float) -> tuple[Tensor, Tensor]:
    """LinearAttention in PyTorch, in which a model is tried before it is traced."""
    queries, keys, values, state, log_decay, *rate = operands
    _, heads, key_width, _ = state.shape
    sharing, results = heads * key_width // keys.shape[2], []
    for i in range(keys.shape[1]):
        query, key = (x[0, i].view(-1, key_width, 1).repeat_interleave(sharing, 0) for x in (queries, keys))
        state = state * log_decay[0, i].view(heads, -1, 1).exp()
        update = values[0, i].view(heads, 1, -1)
        if rate:
            update = rate[0][0, i].view(heads, 1, 1) * (update - key.mT @ state)
        state = state + key * update
        results.append((query.mT @ state).flatten() * scale)
    return torch.stack(results)[None], state


_RULES: dict[str, Callable[..., Any]] = {
    "causal_conv1d_forward": _convolve,
    "torch_chunk_gated_delta_rule": _delta_rule,
    "torch_recurrent_gated_delta_rule": _delta_rule,
    "chunk_kimi_delta_attention": _delta_rule,
    "recurrent_kimi_delta_attention": _delta_rule,
    "mamba_scan_forward": _selective_scan,
    "mamba2_scan_forward": _scan_by_heads,
}
