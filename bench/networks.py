"""The benchmark's networks in PyTorch: what is exported, and what the PyTorch peer runs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from bench import own_networks
from bench.cases import Case
from bench.operands import network_inputs
from bench.weights import uniform

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_PRODUCTS = (*_CONVOLUTIONS, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.Linear)
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
_VECTOR_DEVIATION = 0.1  # Of biases, and of a norm's gains around 1.
_ACTIVATION = 0.5  # Root mean square. At 1, a deep stack of SiLUs amplifies every rounding.


class FirstResult(nn.Module):
    """Many models give a mapping, whose first entry is the one that matters."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        result = self.model(x) if mask is None else self.model(x, attention_mask=mask)
        return next(iter(result.values())) if isinstance(result, Mapping) else result


def _create(case: Case) -> nn.Module:
    """Each library takes seconds to import, so only the one that is needed is."""
    architecture = case.architecture
    model, settings = architecture.model, architecture.settings
    if architecture.size_setting:
        settings = settings | {architecture.size_setting: case.size}
    if architecture.library == "timm":
        import timm

        return timm.create_model(model, **settings)
    if architecture.library == "torchvision":
        import torchvision

        return torchvision.models.get_model(model, **settings)
    if architecture.library == "transformers":
        import transformers

        network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(model, **settings))
        network.pooler = None
        return network
    return getattr(own_networks, model)(**settings)


def seed(network: nn.Module) -> None:
    tables = {id(layer.weight) for layer in network.modules() if isinstance(layer, nn.Embedding)}
    for name, parameter in network.named_parameters():
        is_weight = name.endswith("weight") or ".weight_" in name  # As an LSTM names its own.
        if parameter.ndim <= 1:
            values = uniform(name, parameter.shape, _VECTOR_DEVIATION) + is_weight
        else:
            fan_in = parameter.shape[1:].numel() if is_weight and id(parameter) not in tables else 1
            values = uniform(name, parameter.shape, fan_in**-0.5)
        parameter.data = torch.from_numpy(values)


def _settle(network: nn.Module, sample: list[torch.Tensor]) -> None:
    """Runs `sample`, and on the way scales each product's weights and folds each batch norm that follows one.

    Activations then keep their size at every depth, so that FP16 holds them and a wrong layer shows.
    """
    scaled: set[nn.Module] = set()
    latest: list[Any] = [None, None]  # A product, and its result.
    followers: dict[nn.Module, nn.Module] = {}

    def scale(layer: nn.Module, _: object, result: torch.Tensor) -> None:
        if layer not in scaled:
            scaled.add(layer)
            # A power of two, so that processes which round a sum differently still make the same weights.
            factor = 2 ** (_ACTIVATION / result.square().mean().sqrt()).log2().round()
            for parameter in layer.parameters():
                parameter *= factor
            result *= factor
        latest[:] = layer, result

    def note_follower(norm: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        if inputs[0] is latest[1] and isinstance(latest[0], _CONVOLUTIONS):
            followers[norm] = latest[0]

    layers = list(network.modules())
    hooks = [layer.register_forward_hook(scale) for layer in layers if isinstance(layer, _PRODUCTS)]
    hooks += [
        norm.register_forward_pre_hook(note_follower) for norm in layers if isinstance(norm, _BATCH_NORMS)
    ]
    network(*sample)
    for hook in hooks:
        hook.remove()

    for norm, product in followers.items():
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        product.weight, product.bias = nn.utils.fuse_conv_bn_weights(
            product.weight, product.bias, *statistics
        )
    for parent in layers:
        for name, child in list(parent.named_children()):
            if child in followers:
                setattr(
                    parent, name, getattr(child, "act", nn.Identity())
                )  # timm's norms hold the activation.


def build(case: Case) -> nn.Module:
    """The network in FP32 and evaluation mode, with batch norm folded and seeded weights."""
    if case.kind == "attention":
        return own_networks.Attention(causal=case.work == "causal")
    network = FirstResult(_create(case)).eval().requires_grad_(False)
    seed(network)
    one_sample = replace(case, dtype="fp32", sizes=(1, case.size))
    _settle(network, [torch.from_numpy(array) for array in network_inputs(one_sample)])
    return network.requires_grad_(False)
