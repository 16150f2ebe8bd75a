"""Tests of `export`, with Arm's reference model as the judge. test_exporters.py runs them beside PyTorch."""

import json
import tempfile
import unittest
from pathlib import Path

import numpy as np
import torch
from torch import nn
from tosa.DType import DType
from tosa.Op import Op
from tosa.TosaGraph import TosaGraph

from examples.cases import reference_results
from python.tosavk import ExportError, export


class Function(nn.Module):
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


class ExportTest(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.path = self.folder / "model.tosa"
        self.image, self.a, self.b = torch.randn(1, 3, 8, 6), torch.randn(2, 3), torch.randn(2, 3)

    def block(self):
        return TosaGraph.GetRootAs(self.path.read_bytes()).Regions(0).Blocks(0)

    def run_graph(self, *inputs):
        return reference_results(self.path, [np.asarray(tensor) for tensor in inputs])

    def assert_near(self, result, wanted, bound=1e-5):
        wanted = wanted.detach().numpy()
        self.assertEqual(result.shape, wanted.shape)
        self.assertLess(np.linalg.norm(result - wanted) / np.linalg.norm(wanted), bound)

    def assert_refused(self, error, words, *arguments, **options):
        self.path.write_bytes(b"earlier")
        with self.assertRaisesRegex(error, words):
            export(*arguments, self.path, **options)
        self.assertEqual([file.read_bytes() for file in self.folder.iterdir()], [b"earlier"])

    def test_fp16_is_exported_in_evaluation_mode_and_leaves_the_module_alone(self):
        module = small_cnn()
        export(module, self.image, self.path, dtype=torch.float16)
        self.assertTrue(module.training)
        self.assertEqual(module[0].weight.dtype, torch.float32)
        (result,) = self.run_graph(self.image.half())
        self.assertEqual(result.dtype, np.float16)
        self.assert_near(result, module.eval()(self.image), 1e-2)

    def test_channels_last_changes_no_shape(self):
        module = small_cnn().eval().to(memory_format=torch.channels_last)
        export(module, self.image.contiguous(memory_format=torch.channels_last), self.path)
        self.assert_near(*self.run_graph(self.image), module(self.image))

    def test_a_permuted_output_has_its_permuted_shape(self):
        module = Function(lambda first, second: (first * second).permute(0, 2, 3, 1))
        export(module, (self.image, self.image), self.path)
        self.assert_near(*self.run_graph(self.image, -self.image), module(self.image, -self.image))

    def test_int8_scales_lead_from_floats_to_floats(self):
        module, side_file = small_cnn().eval(), self.folder / "model.tosa.scales.json"
        export(module, self.image, self.path, dtype="int8", calibration=iter([self.image, -self.image]))
        scales = json.loads(side_file.read_text())
        (given,), (taken,) = scales["inputs"], scales["outputs"]
        codes = (self.image / given["scale"] + given["zero_point"]).round().clamp(-128, 127)
        (result,) = self.run_graph(codes.to(torch.int8))
        self.assertEqual(result.dtype, np.int8)
        self.assert_near(
            (result.astype(float) - taken["zero_point"]) * taken["scale"], module(self.image), 0.05
        )

        export(module, self.image, self.path)
        self.assertFalse(side_file.exists())

    def test_inputs_and_outputs_keep_their_order_and_inputs_their_names(self):
        module = Function(lambda first, second: ((late := second.exp()) - first, late))
        export(module, (self.a, self.a), self.path)
        self.assertEqual([self.block().Inputs(index) for index in (0, 1)], [b"first", b"second"])
        for result, wanted in zip(self.run_graph(self.a, self.b), module(self.a, self.b), strict=True):
            self.assert_near(result, wanted)

    def test_int64_becomes_int32(self):
        module, ids = Tokens(), torch.tensor([[3, 49, 0, 7]])
        export(module, ids, self.path)
        self.assert_near(*self.run_graph(ids.flip(1).int()), module(ids.flip(1)))

    def test_a_tensor_made_inside_and_changed_in_place_is_no_constant(self):
        def fill(first, second):
            total = torch.zeros(2, 3)
            view = total.view(6)
            view += first.flatten()
            return total * 2 + second

        export(Function(fill), (self.a, self.b), self.path)
        self.assert_near(*self.run_graph(self.b, self.a), fill(self.b, self.a))

    def test_fp16_attention_multiplies_in_fp16(self):
        module = Function(lambda q, kv: nn.functional.scaled_dot_product_attention(q, kv, kv))
        export(module, (self.image, self.image), self.path, dtype="float16")
        block = self.block()
        types = {tensor.Name(): tensor.Type() for tensor in map(block.Tensors, range(block.TensorsLength()))}
        products = [op for op in map(block.Operators, range(block.OperatorsLength())) if op.Op() == Op.MATMUL]
        self.assertEqual([types[op.Inputs(0)] for op in products], [DType.FP16] * 2)

    def test_operators_left_out_are_listed(self):
        module = Function(lambda first, second: (first + second).sort().values.lgamma() * 2)
        self.assert_refused(ExportError, "aten.lgamma.*aten.sort", module, (self.a, self.b))

    def test_an_unused_input_is_named(self):
        self.assert_refused(ExportError, "second", Function(lambda first, second: -first), (self.a, self.b))

    def test_an_output_that_is_an_input_is_named(self):
        module = Function(lambda first, second: (first + second, first))
        self.assert_refused(ExportError, "output 1", module, (self.a, self.b))

    def test_wrong_arguments_are_named(self):
        cnn, image = small_cnn(), self.image
        self.assert_refused(ExportError, "past 32 bits", Tokens(), torch.tensor([[1 << 31]]))
        self.assert_refused(TypeError, "input 0 is a ndarray", cnn, [image.numpy()])
        self.assert_refused(ValueError, "float64", cnn, image, dtype="float64")
        self.assert_refused(ValueError, "needs calibration", cnn, image, dtype="int8")
        self.assert_refused(ValueError, "no batch", cnn, image, dtype="int8", calibration=[])
        self.assert_refused(
            ValueError, "batch 0 has shapes", cnn, image, dtype="int8", calibration=[image[0]]
        )
