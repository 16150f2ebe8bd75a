"""Small modules that are easy to translate wrongly, each with an example and with telling inputs."""

import torch
from torch import nn, tensor
from torch.nn import functional


class Function(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleDict(parts)

    def forward(self, *inputs):
        return self.function(*inputs, **self.parts)


def on(function, *inputs):
    """The example is all zeros, so that neither the tracer nor the check sees the telling values."""
    module = function if isinstance(function, nn.Module) else Function(function)
    return module.eval(), tuple(map(torch.zeros_like, inputs)), inputs


def ramp(*shape):
    return torch.arange(float(torch.Size(shape).numel())).reshape(shape)


def resized(shape, **options):
    return on(lambda x: functional.interpolate(x, **options), ramp(*shape).square())


def attention(query, key, *mask, **options):
    function = lambda *inputs: functional.scaled_dot_product_attention(*inputs, **options)  # noqa: E731
    return on(function, torch.randn(query), torch.randn(key), torch.randn(key), *mask)


def some_rows_masked(*shape):
    mask = torch.rand(shape) > 0.4
    mask[..., 1, :] = False
    return mask


def pyramid():
    from torchvision.ops import FeaturePyramidNetwork

    network = Function(lambda a, b, fpn: fpn({"fine": a, "coarse": b}), fpn=FeaturePyramidNetwork([3, 5], 4))
    return on(network, torch.randn(1, 3, 25, 38), torch.randn(1, 5, 13, 19))


def spectrum(x, **options):
    return torch.stft(x, 32, 8, window=torch.hann_window(32), return_complex=True, **options)


randn, INF = torch.randn, torch.inf
TIES = tensor([[1.0, 7, 7, 3], [2, 2, 2, 2], [-1, -5, -1, -9]])
SIGNED = tensor([7, -7, 7, -7, 0, 6]), tensor([2, 2, -2, -2, 3, -3])

MODULES = {
    "nearest-3-to-5": lambda: resized((1, 1, 1, 3), size=(1, 5)),
    "nearest-by-half": lambda: resized((1, 1, 2, 8), scale_factor=0.5),
    "nearest-by-1.7": lambda: resized((1, 1, 3, 7), scale_factor=1.7),
    "nearest-exact": lambda: resized((1, 1, 3, 7), size=(5, 4), mode="nearest-exact"),
    "bilinear-by-1.5": lambda: resized((1, 1, 3, 3), scale_factor=1.5, mode="bilinear"),
    "bilinear-to-one": lambda: resized((1, 1, 4, 5), size=(1, 3), mode="bilinear"),
    "bilinear-corners": lambda: resized((1, 2, 3, 4), size=(7, 5), mode="bilinear", align_corners=True),
    "bilinear-antialiased": lambda: resized((1, 2, 9, 12), size=(4, 5), mode="bilinear", antialias=True),
    "bicubic": lambda: resized((1, 2, 4, 5), size=(7, 8), mode="bicubic"),
    "bicubic-by-1.5": lambda: resized((1, 2, 5, 5), scale_factor=1.5, mode="bicubic"),
    "bicubic-antialiased": lambda: resized((1, 2, 9, 12), size=(4, 5), mode="bicubic", antialias=True),
    "linear-1d": lambda: resized((1, 2, 5), scale_factor=2.5, mode="linear"),
    "nearest-1d": lambda: resized((1, 2, 5), size=8),
    "trilinear": lambda: resized((1, 1, 3, 3, 3), scale_factor=1.5, mode="trilinear"),
    "area": lambda: resized((1, 2, 7, 9), size=(3, 4), mode="area"),
    "feature-pyramid": pyramid,
    "negative-index": lambda: on(lambda x, i: x[i], tensor([10.0, 20, 30]), tensor([-1, -2])),
    "last-column": lambda: on(lambda x: x[:, [-1]], randn(3, 4)),
    "accumulate": lambda: on(
        lambda x, i, v: x.index_put((i,), v, accumulate=True), ramp(3), tensor([1, 1, 2]), tensor([1.0, 2, 4])
    ),
    "index-add": lambda: on(
        lambda x, i, v: x.index_add(0, i, v), randn(3, 2), tensor([1, 1, 2]), randn(3, 2)
    ),
    "round": lambda: on(torch.round, tensor([0.5, 1.5, 2.5, -0.5, -1.5])),
    "log-softmax": lambda: on(lambda x: x.log_softmax(0), tensor([0.0, 120])),
    "log-guard": lambda: on(lambda p: ((1 - p) + 1e-8).log(), tensor([1.0, 0.5])),
    "logsigmoid": lambda: on(functional.logsigmoid, tensor([-120.0, -3, 0, 40])),
    "softplus": lambda: on(nn.Softplus(), tensor([-120.0, -3, 0, 40, 120])),
    "logaddexp": lambda: on(torch.logaddexp, tensor([-120.0, 3, 200]), tensor([-121.0, 2, 100])),
    "near-zero": lambda: on(lambda x: (x.log1p() / x, x.expm1() / x), tensor([1e-9, -3e-7, 2e-4, -0.6, 9])),
    "infinite-operands": lambda: on(
        lambda x: (x.log1p(), x.expm1(), x.logaddexp(x), x.logaddexp2(x.flip(0))), tensor([-INF, -1, 0, INF])
    ),
    "atan2": lambda: on(
        torch.atan2, tensor([1.0, -1, 0, 0, 2, -3, INF]), -tensor([0.0, 0, 2, -2, 2, 1, INF])
    ),
    "float-division": lambda: on(lambda x: (x // 0.1, x % 0.1, x % -0.75), tensor([1, -1, 0.35, 7.5, 0])),
    "large-division": lambda: on(
        lambda x: (x.div(3, rounding_mode="floor"), x.div(3, rounding_mode="trunc")),
        tensor([2**30 + 1, -(2**29) - 3, -7]),
    ),
    "masked-diagonal": lambda: on(
        lambda x: (x.diagonal(0, -1, 0), x.diagonal(1, 1, 2)),
        ramp(2, 3, 4).where(ramp(2, 3, 4) % 5 > 0, -INF),
    ),
    "scatter-mean": lambda: on(
        lambda x, i, v: (
            x.scatter_reduce(0, i, v, "mean"),
            x.scatter_reduce(0, i, v, "mean", include_self=False),
        ),
        randn(4),
        tensor([1, 1, 2, 1]),
        randn(4),
    ),
    "inverted-mask": lambda: on(lambda m: (1.5 - m, 1 - m, torch.rsub(m, 2, alpha=3)), tensor([0, 1, 5])),
    "integers-and-fractions": lambda: on(
        lambda n: (n % 1.5, n // 1.5, n.div(1.5, rounding_mode="trunc"), n % -4), SIGNED[0]
    ),
    "number-over-floats": lambda: on(lambda x: (1.0 % x, 1.0 // x), tensor([0.1, -0.3, 3, -7])),
    "number-over-integers": lambda: on(lambda n: (-7 % (n + 1), -7 // (n + 1), 8.5 % (n + 1)), SIGNED[1]),
    "stable-sort": lambda: on(
        lambda x: (*x.sort(stable=True), x.argsort(stable=True, descending=True)), TIES
    ),
    "distances": lambda: on(
        lambda a, b: (torch.cdist(a, b), torch.cdist(a, b, 1), a.prod()), randn(2, 3, 4), randn(5, 4)
    ),
    "counting": lambda: on(lambda mask: (mask.cumsum(1), mask.sum(1), mask.any(0)), randn(3, 300) > -1.5),
    "squeeze-longer-axis": lambda: on(lambda x: x.squeeze(0).squeeze(1) + x.amin(), randn(2, 1, 3)),
    "conv3d-no-bias": lambda: on(nn.Conv3d(2, 4, (1, 2, 3), padding=1, bias=False), randn(1, 2, 3, 4, 5)),
    "adaptive-max-pool": lambda: on(nn.AdaptiveMaxPool2d((3, 2)), randn(1, 2, 7, 5)),
    "adaptive-pool-3d": lambda: on(nn.AdaptiveAvgPool3d((2, 3, 1)), randn(1, 2, 3, 7, 5)),
    "batch-statistics": lambda: on(nn.BatchNorm2d(3, track_running_stats=False), randn(2, 3, 4, 5)),
    "logsumexp": lambda: on(lambda x: x.logsumexp(1), tensor([[-120.0, -121], [3, 2], [200, 100]])),
    "floor-division": lambda: on(lambda a, b: (a // (b + (b == 0)), a % (b + (b == 0))), *SIGNED),
    "clamp-both-ways": lambda: on(lambda x: x.clamp(min=2).clamp(max=1) + x.clamp(max=1).relu(), randn(9)),
    "max-pool": lambda: on(lambda x: functional.max_pool2d(x, 2), randn(1, 2, 5, 6)),
    "avg-pool-ceil": lambda: on(nn.AvgPool2d(3, 2, 1, ceil_mode=True), randn(1, 2, 6, 8)),
    "avg-pool-divisor": lambda: on(nn.AvgPool2d(2, divisor_override=3), randn(1, 2, 6, 8)),
    "adaptive-pool": lambda: on(nn.AdaptiveAvgPool2d((3, 2)), randn(1, 2, 7, 5)),
    "causal-attention": lambda: attention((1, 2, 5, 8), (1, 2, 5, 8), is_causal=True),
    "causal-attention-longer-keys": lambda: attention((1, 2, 3, 8), (1, 2, 6, 8), is_causal=True),
    "grouped-attention": lambda: attention((1, 4, 5, 8), (1, 2, 5, 8), enable_gqa=True),
    "attention-3d": lambda: attention((2, 5, 8), (2, 6, 8), some_rows_masked(5, 6)),
    "attention-5d": lambda: attention((2, 2, 3, 5, 8), (2, 2, 3, 6, 8), randn(3, 1, 6)),
    "attention-shared-keys": lambda: attention((2, 3, 5, 8), (1, 1, 6, 8)),
    "attention-masked-rows": lambda: attention((2, 2, 5, 8), (2, 2, 6, 8), some_rows_masked(2, 1, 5, 6)),
    "attention-key-mask": lambda: attention((2, 2, 5, 8), (2, 2, 6, 8), randn(2, 1, 1, 6)),
    "encoder-layer": lambda: on(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), randn(2, 5, 8)),
    "argmax": lambda: on(lambda x: (x.argmax(1), x.argmin(), *x.max(1)), TIES),
    "topk": lambda: on(lambda x: x.topk(3).values + x.sort().values[:, :3], randn(2, 9)),
    "grid-sample": lambda: on(
        lambda x, grid: functional.grid_sample(x, grid, align_corners=False),
        randn(1, 2, 4, 5),
        randn(1, 3, 3, 2),
    ),
    "instance-norm": lambda: on(nn.InstanceNorm2d(3, affine=True), randn(2, 3, 4, 5)),
    "conv-transpose-1d": lambda: on(nn.ConvTranspose1d(4, 6, 5, 3, 2, 1, groups=2), randn(2, 4, 7)),
    "stft": lambda: on(lambda x: spectrum(x).abs(), randn(2, 96)),
    "stft-complex": lambda: on(lambda x: spectrum(x, center=False, normalized=True), randn(96)),
    "linear-weight-input": lambda: on(functional.linear, randn(2, 3, 4), randn(5, 4), randn(5)),
    "conv-weight-input": lambda: on(functional.conv2d, randn(1, 3, 6, 6), randn(4, 3, 3, 3)),
    "uint8-image": lambda: on(
        Function(lambda x, conv: (conv(x / 255), 255 - x), conv=nn.Conv2d(3, 2, 1)),
        torch.randint(256, (1, 3, 4, 4), dtype=torch.uint8),
    ),
    "lstm": lambda: on(nn.LSTM(4, 6, 2, batch_first=True, bidirectional=True), randn(2, 5, 4)),
    "gru": lambda: on(nn.GRU(4, 6), randn(5, 2, 4)),
    "branch": lambda: on(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), ramp(4)),
    "view-changed-in-place": lambda: on(
        lambda x: torch.zeros(2, 3).view(6).add_(x.flatten()) * 2, randn(2, 3)
    ),
}
