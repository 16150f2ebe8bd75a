"""Traces mixtures of experts, and attention with sinks, as operators that the importer knows.

transformers lets a configuration name the function behind each. Its own functions for experts have shapes
that depend on the data, or give each token a copy of its experts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from onnx.helper import make_node
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.moe import ExpertsInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

import onnx

from ..._pytorch.corrections import OWN_DOMAIN


@contextmanager
def applied(model: Any) -> Iterator[None]:
    """Inside, the model can be traced, but its results mean nothing."""
    config = model.config
    before = config._experts_implementation, config._attn_implementation
    config._experts_implementation = OWN_DOMAIN
    if any(isinstance(getattr(module, "sinks", None), Tensor) for module in model.modules()):
        config._attn_implementation = OWN_DOMAIN
    try:
        yield
    finally:
        config._experts_implementation, config._attn_implementation = before


def rank_by_logits(graph: onnx.GraphProto) -> None:
    """A softmax keeps the order of its row, so a router's TopK need not wait for it."""

    def is_by_rows(node: onnx.NodeProto) -> bool:
        return all(each.i == -1 for each in node.attribute if each.name == "axis")

    logits = {n.output[0]: n.input[0] for n in graph.node if n.op_type == "Softmax" and is_by_rows(n)}
    for place, node in reversed([*enumerate(graph.node)]):
        if node.op_type == "TopK" and node.input[0] in logits and is_by_rows(node):
            values, indices = node.output
            graph.node.insert(
                place + 1, make_node("GatherElements", [node.input[0], indices], [values], axis=-1)
            )
            node.input[0], node.output[0] = logits[node.input[0]], f"{indices}/logits"


def _node(name: str, inputs: list[Tensor], shape: tuple[int, ...], **attributes: float) -> Tensor:
    name, like = f"{OWN_DOMAIN}::{name}", inputs[0]
    return torch.onnx.ops.symbolic(name, inputs, attributes, dtype=like.dtype, shape=shape, version=1)


def _mix(experts: Any, tokens: Tensor, choices: Tensor, shares: Tensor) -> Tensor:
    """The activation is the module's own, so it lies between two nodes."""

    def project(operator: str, name: str, rows: Tensor, indices: Tensor, *shares: Tensor) -> Tensor:
        matrices = getattr(experts, name)
        bias = [getattr(experts, f"{name}_bias")] if experts.has_bias else []
        leading = indices.shape[:1] if shares else indices.shape
        shape = (*leading, matrices.shape[2 if experts.is_transposed else 1])
        inputs = [rows, matrices, indices, *shares, *bias]
        return _node(operator, inputs, shape, transB=int(not experts.is_transposed))

    first = "gate_up_proj" if experts.has_gate else "up_proj"
    activate = experts._apply_gate if experts.has_gate else experts.act_fn
    hidden = activate(project("GroupedMatMul", first, tokens, choices).flatten(0, 1))
    if not getattr(experts, "has_post_expert_norm", False):
        return project("GroupedSum", "down_proj", hidden.unflatten(0, choices.shape), choices, shares)
    each = project("GroupedMatMul", "down_proj", hidden, choices.reshape(-1, 1))[:, 0]
    normed = experts._apply_post_expert_norm(each, choices.flatten())
    return (normed.unflatten(0, choices.shape) * shares[..., None]).sum(1)


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor, **options: Any
) -> tuple[Tensor, None]:
    sinks = options.pop("s_aux", None)
    if sinks is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)[0], None
    inputs, shape = [query, key, value, attention_mask, sinks], (*query.shape[:3], value.shape[3])
    return _node("AttentionWithSinks", inputs, shape, scale=options["scaling"]).transpose(1, 2), None


def _mask(*arguments: Any, **options: Any) -> Tensor:
    return sdpa_mask(*arguments, **options | {"allow_is_causal_skip": False})


ExpertsInterface.register(OWN_DOMAIN, _mix)
AttentionInterface.register(OWN_DOMAIN, _attend)
AttentionMaskInterface.register(OWN_DOMAIN, _mask)
