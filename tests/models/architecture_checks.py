"""Whole networks agree with PyTorch, on other inputs than the example."""

import pytest
import torch
import tosavk

from tests.models.architectures import ARCHITECTURES, GROUPED, causal
from tests.models.judging import expected_arrays, relative_error, worst_error
from tests.models.trained import TRAINED

IN_FP16 = [
    *("timm-convnextv2", "timm-efficientnet", "timm-eva02", "torchvision-resnet", "torchvision-swin"),
    *("bert", "dinov2", "gpt2", "llama", "whisper"),
]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architecture(name):
    module, example, inputs = ARCHITECTURES[name].seeded()
    # A network that hardly depends on its inputs would pass with its first layers wrong.
    assert relative_error(*(expected_arrays(module, each)[0] for each in (example, inputs))) > 0.05
    assert worst_error(tosavk.compile(module, example), module, inputs) < 1e-4


@pytest.mark.parametrize("name", IN_FP16)
def test_architecture_in_fp16(name):
    module, example, inputs = ARCHITECTURES[name].seeded()
    model = tosavk.compile(module, example, dtype="float16")
    assert worst_error(model, module, inputs, torch.float16) < 1e-2


@pytest.mark.parametrize("name", TRAINED)
def test_trained_model(name):
    torch.manual_seed(0)
    module, example, inputs = TRAINED[name]()
    assert worst_error(tosavk.compile(module, example), module.eval(), inputs) < 1e-4


def test_hugging_face_outputs_keep_their_names_and_leave_the_cache_out():
    module, example, _ = ARCHITECTURES["gpt2"].seeded()
    assert module.config.use_cache
    model = tosavk.compile(module, example | {"output_hidden_states": True}, check=False)
    assert [info.name for info in model.inputs] == ["input_ids", "attention_mask"]
    assert [info.name for info in model.outputs] == ["logits", *(f"hidden_states.{n}" for n in range(3))]


def test_a_mixture_of_experts_is_right():
    module, example, inputs = causal("mixtral", GROUPED, num_local_experts=4).seeded()
    assert worst_error(tosavk.compile(module, example), module, inputs) < 1e-4


def test_experts_are_quantized():
    """Each token takes all the experts, so that quantizing cannot change their choice."""
    sizes = {"num_local_experts": 4, "num_experts_per_tok": 4, "intermediate_size": 256}
    module, example, inputs = causal("mixtral", GROUPED, **sizes).seeded()
    model = tosavk.compile(module, example, weights="int8")
    assert worst_error(model, module, inputs) < 0.05
    experts = sum(each.numel() for name, each in module.named_parameters() if "experts" in name)
    assert model.plan.constant_bytes < 1.2 * experts + 4 * (module.num_parameters() - experts)
