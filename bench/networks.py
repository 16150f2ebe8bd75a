"""The benchmark's networks in PyTorch: what is exported, and what the PyTorch peer runs."""

import torch
from torch.nn.utils.fusion import fuse_conv_bn_eval

from bench.weights import uniform


class Bert(torch.nn.Module):
    def __init__(self, **sizes: int) -> None:
        import transformers  # Takes seconds, and no other network needs it.

        super().__init__()
        self.model = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, additive_mask: torch.Tensor) -> torch.Tensor:
        tokens: torch.Tensor = self.model(input_ids, additive_mask).last_hidden_state
        return tokens


def _architecture(name: str) -> torch.nn.Module:
    if name == "bert":
        return Bert()
    if name == "vit":
        import timm

        return timm.create_model("vit_base_patch16_224")
    import torchvision

    return torchvision.models.get_model({"mobilenetv2": "mobilenet_v2"}.get(name, name))


def _fold_batch_norm(network: torch.nn.Module) -> None:
    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (name, layer), (next_name, next_layer) in zip(children, children[1:], strict=False):
            if isinstance(layer, torch.nn.Conv2d) and isinstance(next_layer, torch.nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(layer, next_layer))
                setattr(parent, next_name, torch.nn.Identity())


def deviation(name: str, shape: torch.Size) -> float:
    """Keeps activations near 1 at every depth, so that FP16 holds them and a wrong layer shows."""
    if len(shape) == 1:
        return 0.1
    if "embed" in name and "proj" not in name:
        return 1.0
    # A ReLU halves the variance; a convolution that ends a residual branch adds to it.
    ends_branch = name.endswith(("conv3.weight", "downsample.0.weight", "conv.1.weight", "conv.2.weight"))
    gain = 1.0 if len(shape) != 4 else 0.5 if ends_branch else 2.0
    return float((gain / shape[1:].numel()) ** 0.5)


def build(name: str) -> torch.nn.Module:
    """The network in evaluation mode, with batch norm folded and seeded weights."""
    network = _architecture(name).eval().requires_grad_(False)
    _fold_batch_norm(network)
    for key, parameter in network.named_parameters():
        values = uniform(key, parameter.shape, deviation(key, parameter.shape))
        is_norm_gain = parameter.ndim == 1 and key.endswith("weight")
        parameter.data = torch.from_numpy(values + 1 if is_norm_gain else values)
    return network.requires_grad_(False)
