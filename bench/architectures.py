"""The benchmark's architectures as plain data, and the draw of those that no kernel was tuned on."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

SIZE = 0  # In a shape, stands for the case's resolution or length.
VOCABULARY = 30_000
_BATCHES = (1, 2, 3, 4, 6, 8, 12, 16)
_MOST_TOKENS = 4096  # In a drawn batch.


@dataclass(frozen=True)
class Architecture:
    library: str  # "timm", "torchvision", "transformers" or "own", which is `own_networks.py`.
    model: str  # Its name there.
    shape: tuple[int, ...]  # Of the input for one sample.
    size: int  # Unless the case gives another.
    sizes: Sequence[int]  # What a draw chooses from.
    settings: dict[str, Any] = field(default_factory=dict)
    size_setting: str = ""  # The setting that must be told the size.
    takes: str = "floats"  # Or "tokens", or "masked tokens" if an additive mask follows them.
    largest_batch: int = _BATCHES[-1]  # In a draw.


def _vision(
    library: str, model: str, size_setting: str = "", largest_batch: int = 16, **settings: Any
) -> Architecture:
    shape, sizes = (3, SIZE, SIZE), range(128, 321, 32)
    return Architecture(library, model, shape, 224, sizes, settings, size_setting, "floats", largest_batch)


def _text(model: str, layers: int, width: int, heads: int, takes: str, **settings: Any) -> Architecture:
    settings |= {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": heads}
    settings |= {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    longest = 512 if takes == "masked tokens" else 1024
    return Architecture("transformers", model, (SIZE,), 128, range(24, longest + 1), settings, takes=takes)


def _encoder(model: str, layers: int, width: int, heads: int, **settings: Any) -> Architecture:
    return _text(model, layers, width, heads, "masked tokens", **settings)


def _decoder(model: str, layers: int, width: int, heads: int, **settings: Any) -> Architecture:
    return _text(model, layers, width, heads, "tokens", use_cache=False, **settings)


def _grouped(
    model: str, layers: int, width: int, heads: int, key_heads: int, inner: int, **settings: Any
) -> Architecture:
    settings |= {"num_key_value_heads": key_heads, "intermediate_size": inner}
    return _decoder(model, layers, width, heads, **settings)


def _whisper(layers: int, width: int, heads: int) -> Architecture:
    """The size is the number of frames, two for each position."""
    settings = {"encoder_layers": layers, "d_model": width, "encoder_attention_heads": heads}
    settings |= {"encoder_ffn_dim": 4 * width}
    return Architecture(
        "own", "whisper_encoder", (80, SIZE), 3000, range(400, 3001, 2), settings, "frames", largest_batch=4
    )


def _own(
    model: str, shape: tuple[int, ...], sizes: Sequence[int], most: int, **settings: Any
) -> Architecture:
    return Architecture("own", model, shape, sizes[-1], sizes, settings, largest_batch=most)


_IMAGE = (3, SIZE, SIZE)

# Those that the kernels are tuned on.
FIXED = {
    "resnet50": _vision("torchvision", "resnet50"),
    "mobilenetv2": _vision("torchvision", "mobilenet_v2"),
    "vit": _vision("timm", "vit_base_patch16_224", "img_size"),
    "bert": _encoder("bert", 12, 768, 12),
    "efficientnet_b0": _vision("torchvision", "efficientnet_b0"),
    "unet": _own("UNet", _IMAGE, [256], 1, widths=(32, 64, 128, 256)),
    "regnety_800mf": _vision("torchvision", "regnet_y_800mf"),
    "bert6": _encoder("bert", 6, 768, 12),
    "llama8": _grouped("llama", 8, 576, 9, 3, 1536),
    "whisper_tiny": _whisper(4, 384, 6),
    "deit_small": _vision("timm", "deit_small_patch16_224", "img_size"),
    "convnext_tiny": _vision("torchvision", "convnext_tiny"),
    "line_reader": _own("LineReader", (1, 32, SIZE), [320], 1),
}

_TIMM = """
    resnet34 resnext50_32x4d seresnet50 res2net50_26w_4s resnetv2_50d_gn dla34 cspdarknet53 xception41
    regnetx_016 mobilenetv3_large_100 mobilenetv4_conv_medium efficientnet_b2 tf_efficientnetv2_b0 mixnet_s
    ghostnet_100 rexnet_100 fasternet_t1 convnextv2_nano inception_next_atto poolformer_s12 caformer_s18
    pvt_v2_b1 mobilevit_xs ese_vovnet19b_dw
""".split()  # noqa: SIM905
_TIMM_OF_ONE_SIZE = """
    vit_tiny_patch16_224 vit_base_patch32_224 eva02_small_patch14_224 swin_tiny_patch4_window7_224
    mixer_s16_224 gmlp_ti16_224
""".split()  # noqa: SIM905
_TORCHVISION = ("squeezenet1_1", "shufflenet_v2_x1_0", "mnasnet1_0", "densenet121", "alexnet")
_SEGMENTERS = ("lraspp_mobilenet_v3_large", "fcn_resnet50")

POOL = {
    **{name: _vision("timm", name) for name in _TIMM},
    **{name: _vision("timm", name, "img_size") for name in _TIMM_OF_ONE_SIZE},
    **{name: _vision("torchvision", name) for name in _TORCHVISION},
    **{name: _vision("torchvision", name, largest_batch=4, weights_backbone=None) for name in _SEGMENTERS},
    "r3d_18": Architecture("torchvision", "r3d_18", (3, 8, SIZE, SIZE), 112, (64, 96, 112), largest_batch=4),
    "minilm": _encoder("bert", 6, 384, 12, intermediate_size=1536),
    "bert_large4": _encoder("bert", 4, 1024, 16, intermediate_size=4096),
    "electra_small": _encoder("electra", 12, 256, 4),
    "albert": _encoder("albert", 6, 768, 12, intermediate_size=3072),
    "modernbert": _text("modernbert", 6, 768, 12, "tokens", cls_token_id=1, sep_token_id=2),
    "gpt2": _decoder("gpt2", 6, 768, 12),
    "gpt_neox": _decoder("gpt_neox", 6, 512, 8, intermediate_size=2048),
    "opt": _decoder("opt", 6, 768, 12),
    "phi": _decoder("phi", 4, 1280, 16, intermediate_size=5120),
    "qwen2": _grouped("qwen2", 6, 896, 14, 2, 4864),
    "qwen3": _grouped("qwen3", 4, 1024, 16, 8, 3072, head_dim=128),
    "gemma": _grouped("gemma", 4, 1024, 4, 1, 4096, head_dim=256),
    "mistral": _grouped("mistral", 4, 1024, 8, 2, 3584, sliding_window=256),
    "whisper_base": _whisper(6, 512, 8),
    "wav2vec2": Architecture(
        "transformers",
        "wav2vec2",
        (SIZE,),
        48_000,
        range(16_000, 96_001, 160),
        {"num_hidden_layers": 4, "num_conv_pos_embeddings": 32},
        largest_batch=4,
    ),
    "unet_deep": _own("UNet", _IMAGE, range(96, 321, 32), 4, widths=(24, 48, 96, 192, 384)),
    "unet_wide": _own("UNet", _IMAGE, range(48, 161, 16), 4, widths=(128, 256, 512), groups=32),
    "style_transfer": _own("style_transfer", _IMAGE, range(128, 513, 32), 4),
    "super_resolution": _own("super_resolution", _IMAGE, range(48, 201), 4),
    "image_generator": _own("image_generator", (128, SIZE, SIZE), range(2, 9), 16),
    "vocoder": _own("vocoder", (80, SIZE), range(50, 401), 4),
}

_HELD_OUT_TIMM = """
    resnest26d hrnet_w18_small repvgg_a2 inception_v3 dpn68 hgnetv2_b0 edgenext_x_small xcit_tiny_12_p16_224
    twins_svt_small davit_tiny
""".split()  # noqa: SIM905

# The cost model is fitted to some of the pool too, and never to these.
HELD_OUT = {
    **{name: _vision("timm", name) for name in _HELD_OUT_TIMM},
    **{name: _vision("timm", name, "img_size") for name in ("pit_ti_224", "resmlp_12_224")},
    "vgg11_bn": _vision("timm", "vgg11_bn"),
    "deeplabv3": _vision(
        "torchvision", "deeplabv3_mobilenet_v3_large", largest_batch=4, weights_backbone=None
    ),
    "distilbert": _encoder("distilbert", 6, 768, 12),
    "mpnet": _text("mpnet", 6, 768, 12, "tokens", max_position_embeddings=1026),
    "gptj": _decoder("gptj", 4, 1024, 16, rotary_dim=32),
    "olmo2": _grouped("olmo2", 4, 1024, 8, 8, 4096),
    "starcoder2": _grouped("starcoder2", 4, 768, 12, 2, 3072),
    "stablelm": _grouped("stablelm", 4, 1280, 16, 16, 3456),
}

# The example with trained weights. Its peers get seeded ones, which take the same time.
ARCHITECTURES = FIXED | POOL | HELD_OUT | {"resnet18": _vision("torchvision", "resnet18")}


def draw(count: int, seed: int, pool: Mapping[str, Architecture] = POOL) -> list[str]:
    """Names of FP16 cases: different architectures of the pool, each with a batch and a size by chance."""
    if not 0 <= count <= len(pool):
        raise ValueError(f"a draw takes 0 to {len(pool)} architectures, not {count}")
    # Python promises that `random`, unlike `choice` and `sample`, stays the same in every release.
    chance = random.Random(seed).random

    def one_of(values: Sequence[int]) -> int:
        return values[int(chance() * len(values))]

    names = []
    for name in sorted(pool, key=lambda _: chance())[:count]:
        architecture = pool[name]
        size = one_of(architecture.sizes)
        most = architecture.largest_batch if architecture.takes == "floats" else _MOST_TOKENS // size
        names.append(f"{name}-fp16-b{one_of([batch for batch in _BATCHES if batch <= most])}x{size}")
    return names
