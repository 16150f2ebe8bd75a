"""Small architectures from timm, torchvision and transformers, with seeded weights."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

from tests.models.judging import call


@dataclass
class Architecture:
    build: object  # Gives the module.
    draw: object  # Gives new inputs on each call.

    def seeded(self):
        """The module, an example to export it with, and other inputs to judge it by."""
        torch.manual_seed(0)
        module = self.build().eval()
        enliven(module, self.draw)
        return module, self.draw(), self.draw()


@torch.no_grad()
def enliven(module, draw):
    """Fresh networks start with tiny or zero branches and with idle norms, which would hide errors."""
    for name, parameter in module.named_parameters():
        if parameter.numel() and parameter.min() == parameter.max():
            is_gain = parameter.squeeze().ndim <= 1 and "bias" not in name
            deviation = 0.1 if parameter.squeeze().ndim <= 1 else parameter[0].numel() ** -0.5
            parameter.normal_(0.7 if is_gain else 0, deviation)
    for part in module.modules():
        if isinstance(part, nn.Linear | nn.Conv2d):
            least = part.weight[0].numel() ** -0.5
            part.weight *= max(1, least / part.weight.std(correction=0))
    norms = [part for part in module.modules() if isinstance(part, nn.modules.batchnorm._BatchNorm)]

    def fit(norm, inputs):
        """One variance for all channels: each one's own would make a random network chaotic."""
        size = inputs[0].square().mean()
        norm.running_mean.normal_(0, 0.1 * size.sqrt())
        norm.running_var.uniform_(0.7 * size, 1.4 * size)

    hooks = [norm.register_forward_pre_hook(fit) for norm in norms]
    call(module, draw())
    for hook in hooks:
        hook.remove()


def images(*shape):
    """Each channel has a brightness of its own, which pooling does not average away."""
    return lambda: (torch.randn(shape) + torch.randn(*shape[:2], *[1] * len(shape[2:])),)


def from_timm(name, side=64, **options):
    def build():
        import timm

        return timm.create_model(name, num_classes=24, **options)

    return Architecture(build, images(2, 3, side, side))


def timm_class(name, *arguments, **options):
    def build():
        import timm

        return getattr(timm.models, name)(*arguments, num_classes=24, **options)

    return Architecture(build, images(2, 3, 64, 64))


def from_torchvision(name, shape=(2, 3, 64, 64), **options):
    def build():
        import torchvision

        return torchvision.models.get_model(name, num_classes=24, **options)

    return Architecture(build, images(*shape))


VOCABULARY = 120
SMALL = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.15,
}
SPECIAL_TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TEXT = SMALL | SPECIAL_TOKENS
GROUPED = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
VISION = SMALL | {"image_size": 32, "patch_size": 8}
TWO_STACKS = {"d_model": 32, "init_std": 0.15} | {
    f"{stack}_{key}": size
    for stack in ("encoder", "decoder")
    for key, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 48}.items()
}


def tokens():
    """The first row is padded, to a length that differs between draws."""
    lengths = torch.tensor([[torch.randint(3, 11, ())], [11]])
    mask = (torch.arange(11) < lengths).long()
    return {"input_ids": torch.randint(3, VOCABULARY, (2, 11)) * mask, "attention_mask": mask}


def token_pairs():
    return tokens() | {"decoder_input_ids": torch.randint(3, VOCABULARY, (2, 5))}


def pixels(side=32):
    return {"pixel_values": torch.randn(2, 3, side, side)}


def from_transformers(kind, draw, sizes, head="AutoModel", **options):
    def build():
        import transformers

        config = transformers.AutoConfig.for_model(kind, **(sizes | options))
        return getattr(transformers, head).from_config(config)

    return Architecture(build, draw)


def causal(kind, sizes=TEXT, **options):
    return from_transformers(kind, tokens, sizes, "AutoModelForCausalLM", **options)


def small_swin():
    import torchvision

    return torchvision.models.SwinTransformer([4, 4], 16, [2, 2], [2, 4], [3, 3], num_classes=24)


def small_vit():
    import torchvision

    return torchvision.models.VisionTransformer(32, 8, 2, 4, 32, 48, num_classes=24)


ONE_EACH = (1, 1, 1, 1)
NARROW = (16, 32, 48, 64)
ARCHITECTURES = {
    "timm-beit": from_timm("beit_base_patch16_224", img_size=64, depth=2, embed_dim=48),
    "timm-byobnet": from_timm("test_byobnet"),
    "timm-cait": from_timm("cait_xxs24_224", img_size=64, depth=2, embed_dim=32),
    "timm-convmixer": timm_class("ConvMixer", 32, 2, kernel_size=5),
    "timm-convnextv2": from_timm("convnextv2_atto", depths=ONE_EACH, dims=NARROW),
    "timm-edgenext": from_timm("edgenext_xx_small", depths=(1, 2, 2, 2)),
    "timm-efficientnet": from_timm("test_efficientnet_gn"),
    "timm-eva02": from_timm("eva02_tiny_patch14_224", 56, img_size=56, depth=2, embed_dim=48),
    "timm-focalnet": timm_class("FocalNet", embed_dim=16, depths=(1, 1), focal_levels=(2, 2)),
    "timm-mixer": timm_class("MlpMixer", img_size=64, num_blocks=2, embed_dim=32),
    "timm-lcnet": from_timm("lcnet_035"),
    "timm-mambaout": from_timm("test_mambaout"),
    "timm-nfnet": from_timm("test_nfnet"),
    "timm-poolformer": timm_class("MetaFormer", depths=ONE_EACH, dims=NARROW),
    "timm-pvt": from_timm("pvt_v2_b0", depths=ONE_EACH),
    "timm-resnest": from_timm("resnest14d"),
    "timm-swinv2": from_timm(
        "swinv2_tiny_window8_256", img_size=64, depths=(2, 1), num_heads=(2, 4), embed_dim=16
    ),
    "timm-tf-mobilenetv3": from_timm("tf_mobilenetv3_small_075", 65),
    "timm-xcit": from_timm("xcit_nano_12_p16_224", depth=2, embed_dim=32),
    "torchvision-googlenet": from_torchvision("googlenet", aux_logits=False, init_weights=False),
    "torchvision-lraspp": from_torchvision(
        "lraspp_mobilenet_v3_large", (1, 3, 65, 49), weights_backbone=None
    ),
    "torchvision-mc3": from_torchvision("mc3_18", (1, 3, 4, 24, 24)),
    "torchvision-resnet": from_torchvision("resnet18"),
    "torchvision-shufflenet": from_torchvision("shufflenet_v2_x0_5"),
    "torchvision-squeezenet": from_torchvision("squeezenet1_1"),
    "torchvision-swin": Architecture(small_swin, images(2, 3, 32, 40)),
    "torchvision-vit": Architecture(small_vit, images(2, 3, 32, 32)),
    "albert": from_transformers("albert", tokens, TEXT, embedding_size=16),
    "bart": from_transformers("bart", token_pairs, TWO_STACKS, vocab_size=VOCABULARY),
    "bert": from_transformers("bert", tokens, TEXT),
    "bloom": causal("bloom"),
    "clip": from_transformers(
        "clip", lambda: tokens() | pixels(), {"text_config": TEXT, "vision_config": VISION}, projection_dim=16
    ),
    "deberta": from_transformers(
        "deberta-v2", tokens, TEXT, relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"]
    ),
    "dinov2": from_transformers("dinov2", partial(pixels, 40), VISION),
    "gemma2": causal("gemma2", GROUPED, sliding_window=4),
    "gpt2": causal("gpt2"),
    "gpt-neox": causal("gpt_neox"),
    "hubert": from_transformers(
        "hubert",
        lambda: {"input_values": torch.randn(2, 400)},
        SMALL | {"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3)},
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=4,
    ),
    "llama": causal("llama", GROUPED),
    "modernbert": from_transformers(
        "modernbert", tokens, TEXT, local_attention=4, cls_token_id=1, sep_token_id=2
    ),
    "mpnet": from_transformers("mpnet", tokens, TEXT),
    "opt": causal("opt", ffn_dim=48, word_embed_proj_dim=32, init_std=0.15),
    "qwen3": causal("qwen3", GROUPED),
    "roberta": from_transformers("roberta", tokens, TEXT),
    "segformer": from_transformers(
        "segformer",
        partial(pixels, 64),
        {"depths": [*ONE_EACH], "hidden_sizes": [8, 16, 40, 32], "decoder_hidden_size": 16},
        "AutoModelForSemanticSegmentation",
    ),
    "swin": from_transformers(
        "swin",
        pixels,
        {"image_size": 32, "embed_dim": 16, "depths": [2, 1], "num_heads": [2, 4]},
        window_size=4,
    ),
    "t5": from_transformers(
        "t5", token_pairs, {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2}, vocab_size=VOCABULARY
    ),
    "whisper": from_transformers(
        "whisper",
        lambda: {"input_features": torch.randn(2, 80, 24), "decoder_input_ids": tokens()["input_ids"]},
        TWO_STACKS | SPECIAL_TOKENS | {"decoder_start_token_id": 1, "max_source_positions": 12},
    ),
}
