"""What `export` and `compile` take, write, refuse and say."""

import inspect
import json
import os
import pty
import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import tosavk
from torch import nn
from tosavk import ExportError, export

from examples.cases import quantized_inputs, reference_results
from tests.models.judging import expected_arrays, relative_error, run, worst_error
from tests.models.modules import Function


class Pair(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, first, second):
        return self.function(first, second)


class Tokens(nn.Module):
    """Has int64 wherever language models do: ids, a buffer, a range and a cast."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 8)
        self.register_buffer("types", torch.ones(1, 16, dtype=torch.int64))

    def forward(self, ids):
        length = ids.shape[1]
        return self.table(ids.long()) + self.table(torch.arange(length)) + self.table(self.types[:, :length])


def small_cnn():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.Conv2d(8, 4, 1))


torch.manual_seed(0)
IMAGE, A, B = torch.randn(1, 3, 8, 6), torch.randn(2, 3), torch.randn(2, 3)


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "model.tosa"


@pytest.fixture
def refusal(path):
    def message(error, *arguments, **options):
        path.write_bytes(b"earlier")
        with pytest.raises(error) as raised:
            export(*arguments, path, **options)
        assert [file.read_bytes() for file in path.parent.iterdir()] == [b"earlier"]
        return str(raised.value)

    return message


def names(tensors):
    return [info.name for info in tensors]


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float16, 2e-3), (torch.bfloat16, 2e-2)])
def test_a_narrow_export_is_in_evaluation_mode_and_leaves_the_module_alone(dtype, bound, path):
    module = small_cnn()
    export(module, IMAGE, path, dtype=dtype)
    assert module.training and module[0].weight.dtype == torch.float32
    model = tosavk.load(path)
    assert {f"torch.{info.dtype}" for info in model.inputs + model.outputs} == {str(dtype)}
    assert worst_error(model, module.eval(), (-IMAGE,), dtype) < bound


def test_arms_reference_model_runs_the_file(path):
    module = small_cnn().eval().to(memory_format=torch.channels_last)
    export(module, IMAGE.contiguous(memory_format=torch.channels_last), path)
    assert (
        relative_error(*reference_results(path, [IMAGE.numpy()]), *expected_arrays(module, (IMAGE,))) < 1e-5
    )


def test_inputs_and_outputs_keep_their_order_and_inputs_their_names():
    module = Pair(lambda first, second: ((late := second.exp()) - first, late.t()))
    model = tosavk.compile(module, (A, A))
    assert (names(model.inputs), names(model.outputs)) == (["first", "second"], ["output_0", "output_1"])
    assert worst_error(model, module, (A, B)) < 1e-6


def test_inputs_by_keyword_take_the_order_of_forward():
    class Keywords(nn.Module):
        def forward(self, x, skipped=None, gain=1, *, maps, **more):
            return gain * x - maps["a"] * maps["b"][0] + more["shift"]

    model = tosavk.compile(Keywords(), {"shift": A, "maps": {"a": A, "b": [A]}, "gain": 3, "x": A})
    assert names(model.inputs) == ["x", "maps.a", "maps.b.0", "shift"]
    np.testing.assert_allclose(*model.run(A, B, B.exp(), -A), 2 * A - B * B.exp(), 1e-5)


def test_outputs_keep_their_names_whatever_else_has_them():
    @dataclass
    class Box:
        corner: torch.Tensor
        nothing: None = None

    def results(x, y):
        point = namedtuple("Point", "u v")(x + 1, y + 2)
        return {"mul": x * y + 1, "first": x * 2, "box": Box(x - y), "points": [point], "count": 2}

    model = tosavk.compile(Pair(results), (A, B))
    assert names(model.outputs) == ["mul", "first_", "box.corner", "points.0.u", "points.0.v", "count"]
    for result, wanted in zip(model.run(B, A), [A * B + 1, B * 2, B - A, B + 1, A + 2, 2], strict=True):
        np.testing.assert_allclose(result, wanted, 1e-6)


def test_an_input_may_be_unused_or_changed_and_an_output_may_be_anything():
    module, example = Pair(lambda x, _: (y := x.mul_(2), y, torch.arange(3), x.exp())), A.clone()
    assert worst_error(tosavk.compile(module, (example, B)), module, (B, A)) < 1e-6
    assert torch.equal(example, A)


def test_int64_becomes_int32():
    module, ids = Tokens(), torch.tensor([[3, 49, 0, 7]])
    model = tosavk.compile(module, ids)
    assert model.inputs[0].tosa_type == "int32"
    assert worst_error(model, module, (ids.flip(1),)) < 1e-6


def test_int64_has_64_bits_inside():
    module, x = Function(lambda x: x * 100003 % 1000), torch.tensor([30001, -2_000_000_123])
    assert tosavk.compile(module, x).run(x)[0].tolist() == module(x).tolist()


def test_tied_weights_are_written_once(path):
    table, head = nn.Embedding(2000, 64), nn.Linear(64, 2000, bias=False)
    head.weight = table.weight
    export(nn.Sequential(table, head), torch.tensor([[1, 5]]), path)
    assert path.stat().st_size < 1.1 * table.weight.nbytes


def test_weight_norm_and_casts_to_half_inside_the_module():
    layer = nn.utils.weight_norm(nn.Linear(3, 4))
    assert worst_error(tosavk.compile(layer, A), layer, (B,)) < 1e-6
    module = Function(lambda x, layer: layer(x.half()), layer=nn.Linear(3, 4))
    model = tosavk.compile(module, A, dtype="float16")
    assert worst_error(model, module.half(), (B,), torch.float16) < 2e-3


def test_fp16_attention_can_use_matrix_units():
    module, x = (
        Pair(lambda q, kv: nn.functional.scaled_dot_product_attention(q, kv, kv)),
        torch.randn(1, 2, 64, 64),
    )
    model = tosavk.compile(module, (x, x), dtype="float16")
    assert any(dispatch.matrix_units for dispatch in model.plan.dispatches)
    assert worst_error(model, module, (x.flip(2), x), torch.float16) < 2e-3


def test_fp16_norms_do_not_overflow_unfused():
    row = torch.randn(2, 768)
    row[0, 5] = 795
    for module, x in (nn.LayerNorm(768), row), (nn.GroupNorm(2, 32), 3 * torch.randn(1, 32, 64, 64)):
        model = tosavk.compile(module, x, dtype="float16", without="fusion", check=False)
        assert worst_error(model, module, (x,), torch.float16) < 2e-3


def test_int8_scales_lead_from_floats_to_floats(path):
    module, side_file = small_cnn().eval(), path.with_name("model.tosa.scales.json")
    export(module, IMAGE, path, dtype="int8", calibration=iter([IMAGE, -IMAGE]))
    assert tosavk.load(path, target="TOSA-1.0+INT").outputs[0].tosa_type == "int8"
    (codes,) = reference_results(path, quantized_inputs(path, [IMAGE.numpy()]))
    (taken,) = json.loads(side_file.read_text())["outputs"]
    result = (codes.astype(float) - taken["zero_point"]) * taken["scale"]
    assert relative_error(result, *expected_arrays(module, (IMAGE,))) < 0.03

    export(module, IMAGE, path)
    assert not side_file.exists()


def with_dead_channels(layer):
    """As folding batch norm leaves them in trained networks."""
    with torch.no_grad():
        layer.weight[:4] *= 1e-12
        layer.bias[:4] = torch.tensor([2, -2, 1, -1])
    return layer


INT8 = {
    "dead-channels": lambda: with_dead_channels(nn.Conv2d(3, 8, 3)),
    "dead-rows": lambda: nn.Sequential(nn.Flatten(), with_dead_channels(nn.Linear(144, 8))),
    "dead-group": lambda: with_dead_channels(nn.ConvTranspose2d(3, 6, 3, groups=3)),
    "concat": lambda: Function(lambda x, conv: torch.cat([x, conv(x).relu()], 1), conv=nn.Conv2d(3, 4, 1)),
    "float-edges": lambda: Function(lambda x, conv: conv(x.cos()).softmax(1), conv=nn.Conv2d(3, 4, 1)),
    "two-outputs": lambda: Function(lambda x, conv: (y := conv(x), y.relu(), x), conv=nn.Conv2d(3, 4, 1)),
    "linear": lambda: nn.Sequential(nn.Linear(6, 9), nn.GELU(), nn.LayerNorm(9), nn.Linear(9, 5)),
    "pools": lambda: nn.Sequential(nn.Conv2d(3, 6, 1), nn.SiLU(), nn.MaxPool2d(2), nn.AvgPool2d(2)),
    "upsampling": lambda: nn.Sequential(nn.ConvTranspose2d(3, 6, 2, 2), nn.Upsample(scale_factor=2)),
    "grouped-upsampling": lambda: nn.ConvTranspose2d(3, 6, 2, 2, groups=3),
    "masked-attention": lambda: Function(
        lambda x: nn.functional.scaled_dot_product_attention(
            x, x, x, (x @ x.mT / 4).masked_fill(x[..., :1] * x[..., :1].mT < 0, -torch.inf)[0]
        )
    ),
    "masked-scores": lambda: Function(lambda x: (x @ x.mT + torch.full((8, 8), -1e9).triu(1)).softmax(3) @ x),
}


@pytest.mark.parametrize("name", INT8)
def test_int8(name):
    torch.manual_seed(0)
    module, batches = INT8[name](), list(torch.randn(16, *IMAGE.shape))
    if name == "masked-attention":  # Its mask follows signs, which rounding loses near zero.
        batches = [x + x.sign() / 4 for x in batches]
    model = tosavk.compile(module, IMAGE, dtype=torch.int8, calibration=batches)
    assert all(info.tosa_type == "int8" and info.quantization for info in model.inputs + model.outputs)
    assert worst_error(model, module, (batches[3],)) < 0.06


def test_int8_leaves_integers_alone_and_takes_batches_by_keyword():
    module = Pair(lambda x, index: (x[index] * 2, index + 1))
    batches = [{"second": torch.tensor([1, 0]), "first": x} for x in (A, B)]
    model = tosavk.compile(module, batches[0], dtype="int8", calibration=batches)
    assert [info.tosa_type for info in model.inputs + model.outputs] == ["int8", "int32"] * 2
    assert worst_error(model, module, (B, torch.tensor([1, 1]))) < 0.02


def test_all_operators_left_out_are_listed_with_their_source_line(refusal):
    class Special(nn.Module):
        def forward(self, x):
            return x.lgamma(), x.median(), x.nonzero()

    message = refusal(ExportError, Special(), A)
    assert all(word in message for word in ("lgamma", "median", "NonZero"))
    assert "export_checks.py" in message and str(inspect.getsourcelines(Special)[1] + 2) in message
    assert len(message) < 1500


def test_a_branch_on_a_value_raises_pytorchs_own_error(refusal):
    refusal(
        torch.fx.experimental.symbolic_shapes.GuardOnDataDependentSymNode,
        Function(lambda x: x if x.sum() else -x),
        A,
    )


def test_wrong_arguments_are_named(refusal):
    cnn = small_cnn()
    assert "past 32 bits" in refusal(ExportError, Tokens(), torch.tensor([[1 << 31]]))
    assert "input 0 is a ndarray" in refusal(TypeError, cnn, [IMAGE.numpy()])
    assert "'picture'" in refusal(TypeError, cnn, {"input": IMAGE, "picture": IMAGE})
    assert "not a torch.nn.Module" in refusal(TypeError, torch.relu, IMAGE)
    assert "no tensor" in refusal(ExportError, Function(lambda x: None), A)
    assert "is a str" in refusal(ExportError, Function(lambda x: (x, "label")), A)
    assert "float64" in refusal(ValueError, cnn, IMAGE, dtype="float64")
    assert "needs calibration" in refusal(ValueError, cnn, IMAGE, dtype="int8")
    for batches, words in (
        ([], "no batch"),
        ([IMAGE[0]], "batch 0 has shapes"),
        ([IMAGE, IMAGE / 0], "batch 1"),
    ):
        assert words in refusal(ValueError, cnn, IMAGE, dtype="int8", calibration=batches)


def traced_as(right, wrong):
    """Stands for any fault between PyTorch and the device."""
    return Function(lambda x: (wrong if torch.compiler.is_exporting() else right)(x))


def test_a_mismatch_is_refused_with_its_size_unless_the_check_is_off(refusal, path):
    module = traced_as(lambda x: x, lambda x: 1.25 * x)
    assert "'output_0' is off by 25.00%" in refusal(ExportError, module, A.sign())
    with pytest.raises(ExportError, match="off by"):
        tosavk.compile(module, A)
    export(module, A, path, check=False)
    np.testing.assert_allclose(*tosavk.load(path).run(B), 1.25 * B)


def test_neither_an_example_of_zeros_nor_int8_hides_a_mismatch(refusal):
    module = traced_as(lambda x: x, lambda x: 1.02 * x)
    assert "off by" in refusal(ExportError, module, torch.zeros(2, 3))
    assert "off by" in refusal(ExportError, module, A, dtype="int8", calibration=[A])


def test_what_a_type_cannot_hold_is_a_mismatch(refusal):
    assert "output_0" in refusal(ExportError, Function(lambda x: x * 100003), torch.tensor([30000]))
    assert "overflow" in refusal(ExportError, Function(torch.exp), A + 20, dtype="float16")
    assert "'output_0' holds an infinity" in refusal(
        ExportError, Function(lambda x: x / 0), A, dtype="int8", calibration=[A]
    )
    assert "in int8" in refusal(ExportError, nn.Linear(3, 8), 50 * A, dtype="int8", calibration=[A])


def test_a_near_tie_in_a_large_argmax_is_no_mismatch():
    module, x = (
        Function(lambda x, conv: conv(x).argmax(1), conv=nn.Conv2d(3, 20, 1)),
        torch.randn(1, 3, 96, 96),
    )
    (labels,) = run(tosavk.compile(module, x, dtype="float16"), (x,), torch.float16)
    assert (labels == expected_arrays(module, (x,))[0]).mean() > 0.99


SCRIPT = """
import sys, torch, tosavk
x = torch.randn(2, 3)
tosavk.export(torch.nn.Linear(3, 4), x, sys.argv[1], dtype="int8", calibration=[x])
"""


def test_an_export_is_silent_but_on_a_terminal(path):
    command = [sys.executable, "-c", SCRIPT, path]
    done = subprocess.run(command, capture_output=True, check=True, cwd=path.parent)
    assert (done.stdout, done.stderr) == (b"", b"")
    assert sorted(os.listdir(path.parent)) == ["model.tosa", "model.tosa.scales.json"]

    screen, terminal = pty.openpty()
    subprocess.run(command, stderr=terminal, check=True)
    shown = os.read(screen, 4096)
    assert b"tracing" in shown and b"checking" in shown and b"\n" not in shown


def test_with_no_device_it_warns_and_writes(path):
    environment = os.environ | {"TOSAVK_DEVICE": "no such device"}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, path], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0
    assert "<string>:4: UserWarning: tosavk cannot check" in done.stderr
    assert tosavk.inspect(path).outputs[0].shape == (2, 4)
