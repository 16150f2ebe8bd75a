"""T5-small's shape, as two models with the inputs and outputs of an export with `past_key_values`."""

import math

import torch
from torch import Tensor, nn

LAYERS, HEADS, WIDTH, INNER, VOCABULARY = 6, 8, 512, 2048, 32_128
_BUCKETS, _FARTHEST = 32, 128  # Of relative positions.


def _linear(before: int = WIDTH, after: int = WIDTH) -> nn.Linear:
    return nn.Linear(before, after, bias=False)


def _heads(x: Tensor) -> Tensor:
    return x.unflatten(2, (HEADS, WIDTH // HEADS)).transpose(1, 2)


def _bucket(distance: Tensor, count: int) -> Tensor:
    """Half of the buckets hold one distance each, and the rest grow logarithmically."""
    near = count // 2
    far = (distance.clamp(min=near) / near).log() * (near / math.log(_FARTHEST / near))
    return torch.where(distance < near, distance, (near + far.long()).clamp(max=count - 1))


def _padding_bias(mask: Tensor) -> Tensor:
    return (1 - mask[:, None, None].float()) * torch.finfo(torch.float32).min


class _Norm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * (x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt())


class _KeysAndValues(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.keys, self.values = _linear(), _linear()

    def forward(self, x: Tensor) -> list[Tensor]:
        return [_heads(self.keys(x)), _heads(self.values(x))]


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.queries, self.out = _Norm(), _linear(), _linear()

    def forward(self, normed: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        weights = (_heads(self.queries(normed)) @ keys.transpose(2, 3) + bias).softmax(-1)
        return self.out((weights @ values).transpose(1, 2).flatten(2))


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project, self.attend = _KeysAndValues(), _Attention()
        self.feed_forward = nn.Sequential(_Norm(), _linear(WIDTH, INNER), nn.ReLU(), _linear(INNER, WIDTH))


class _Stack(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(_BUCKETS, HEADS)
        self.layers, self.norm = nn.ModuleList(_Layer() for _ in range(LAYERS)), _Norm()


class Encoder(_Stack):
    """Gives the keys and values that each layer of the decoder attends to."""

    def __init__(self) -> None:
        super().__init__()
        self.for_decoder = nn.ModuleList(_KeysAndValues() for _ in range(LAYERS))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> list[Tensor]:
        x, places = self.embedding(input_ids), torch.arange(input_ids.shape[1])
        ahead, half = places - places[:, None], _BUCKETS // 2
        bias = self.positions((ahead > 0) * half + _bucket(ahead.abs(), half)).permute(2, 0, 1)
        bias = bias + _padding_bias(attention_mask)
        for layer in self.layers:
            normed = layer.attend.norm(x)
            x = x + layer.attend(normed, *layer.project(normed), bias)
            x = x + layer.feed_forward(x)
        x = self.norm(x)
        return [rows for project in self.for_decoder for rows in project(x)]


class Decoder(_Stack):
    """One token's step. It takes its own past keys and values, then the encoder's."""

    def __init__(self) -> None:
        super().__init__()
        self.cross = nn.ModuleList(_Attention() for _ in range(LAYERS))
        self.head = _linear(WIDTH, VOCABULARY)

    def forward(self, input_ids: Tensor, mask: Tensor, past_key_values: list[Tensor]) -> list[Tensor]:
        x, present, done = self.embedding(input_ids), [], past_key_values[0].shape[2]
        bias = self.positions(_bucket(done - torch.arange(done + 1), _BUCKETS)).T[:, None]
        padding = _padding_bias(mask)
        pairs = [past_key_values[first : first + 2] for first in range(0, 4 * LAYERS, 2)]
        for layer, cross, past, encoded in zip(self.layers, self.cross, pairs, pairs[LAYERS:], strict=False):
            normed = layer.attend.norm(x)
            present += [torch.cat(rows, 2) for rows in zip(past, layer.project(normed), strict=True)]
            x = x + layer.attend(normed, *present[-2:], bias)
            x = x + cross(cross.norm(x), *encoded, padding)
            x = x + layer.feed_forward(x)
        return [self.head(self.norm(x)), *present]
