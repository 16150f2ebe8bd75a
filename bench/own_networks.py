"""Kinds of network that the model libraries lack, or cannot build from settings alone."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn


class Attention(nn.Module):
    def __init__(self, causal: bool) -> None:
        super().__init__()
        self.causal = causal

    def forward(self, queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        return nn.functional.scaled_dot_product_attention(queries, keys, values, is_causal=self.causal)


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


class UNet(nn.Module):
    """With GroupNorm and SiLU, as in diffusion, and transposed convolutions on the way up."""

    def __init__(self, widths: Sequence[int], groups: int = 8) -> None:
        super().__init__()

        def layer(before: int, after: int) -> nn.Sequential:
            return nn.Sequential(
                nn.Conv2d(before, after, 3, padding=1), nn.GroupNorm(groups, after), nn.SiLU()
            )

        def block(before: int, after: int) -> nn.Sequential:
            return layer(before, after) + layer(after, after)

        self.down = nn.ModuleList(block(*pair) for pair in pairwise([3, *widths]))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in pairwise(widths[::-1]))
        self.up = nn.ModuleList(block(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 3, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([grow(x), skips.pop()], 1))
        return self.head(x)


class LineReader(nn.Module):
    """Convolutions make a step of every four columns, which two bidirectional LSTM layers then read."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for (before, after), across in zip(pairwise((1, 64, 128, 256, 256)), (2, 2, 1, 1), strict=True):
            layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d((2, across))]
        self.features = nn.Sequential(*layers)
        self.lstm = nn.LSTM(512, 256, num_layers=2, bidirectional=True)
        self.head = nn.Linear(512, 96)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(self.features(x).flatten(1, 2).permute(2, 0, 1))[0])


def style_transfer() -> nn.Module:
    """InstanceNorm, reflected borders, wide windows and nearest-neighbour upsampling."""

    def layer(before: int, after: int, window: int = 3, stride: int = 1) -> list[nn.Module]:
        convolution = nn.Conv2d(before, after, window, stride, window // 2, padding_mode="reflect")
        return [convolution, nn.InstanceNorm2d(after, affine=True), nn.ReLU()]

    down = [*layer(3, 32, 9), *layer(32, 64, stride=2), *layer(64, 128, stride=2)]
    middle = [Residual(*layer(128, 128), *layer(128, 128)[:2]) for _ in range(5)]
    up = [nn.Upsample(scale_factor=2), *layer(128, 64), nn.Upsample(scale_factor=2), *layer(64, 32)]
    return nn.Sequential(*down, *middle, *up, layer(32, 3, 9)[0])


def super_resolution() -> nn.Module:
    def convolution(before: int = 64, after: int = 64) -> nn.Module:
        return nn.Conv2d(before, after, 3, padding=1)

    blocks = (Residual(convolution(), nn.ReLU(), convolution()) for _ in range(8))
    doubling = [convolution(after=256), nn.PixelShuffle(2)]
    return nn.Sequential(convolution(before=3), Residual(*blocks), *doubling, convolution(after=3))


def image_generator() -> nn.Module:
    """Transposed convolutions whose windows overlap."""
    layers: list[nn.Module] = []
    for before, after in pairwise((128, 512, 256, 128, 64)):
        layers += [nn.ConvTranspose2d(before, after, 4, 2, 1), nn.ReLU()]
    return nn.Sequential(*layers, nn.ConvTranspose2d(64, 3, 4, 2, 1), nn.Tanh())


def vocoder() -> nn.Module:
    """From a spectrogram to a wave, by transposed and dilated convolutions in one dimension."""

    def dilated(width: int, dilation: int) -> list[nn.Module]:
        return [nn.LeakyReLU(0.1), nn.Conv1d(width, width, 7, padding=3 * dilation, dilation=dilation)]

    layers: list[nn.Module] = [nn.Conv1d(80, 256, 7, padding=3)]
    for width, factor in (128, 8), (64, 8), (32, 4):
        layers += [nn.LeakyReLU(0.1), nn.ConvTranspose1d(2 * width, width, 2 * factor, factor, factor // 2)]
        layers += [Residual(*dilated(width, dilation), *dilated(width, 1)) for dilation in (1, 3, 5)]
    return nn.Sequential(*layers, nn.LeakyReLU(0.1), nn.Conv1d(32, 1, 7, padding=3), nn.Tanh())


def whisper_encoder(frames: int, **settings: int) -> nn.Module:
    from transformers.models.whisper import modeling_whisper as whisper

    return whisper.WhisperEncoder(whisper.WhisperConfig(max_source_positions=frames // 2, **settings))
