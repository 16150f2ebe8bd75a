"""Small ONNX models for tests, and ONNX Runtime as their oracle."""

from functools import partial

import numpy as np
import onnxruntime

import onnx
from onnx import helper, numpy_helper

onnxruntime.set_default_logger_severity(4)


def parse(text, opset=21, **constants):
    """A graph in ONNX's text form, such as "(float[2] x) => (y) { y = Relu(x) }", then any functions."""
    head = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]> main '
    model = onnx.parser.parse_model(head + text)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    return model.SerializeToString()


class Constant:
    def __init__(self, array):
        self.array = np.asarray(array)


def single(op, *operands, outputs=1, opset=21, **attributes):
    """One node, and its inputs by name. An operand is an array, a Constant or None."""
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    given = dict(zip(names, operands, strict=True))
    inputs = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for k, v in inputs.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(v.array, k) for k, v in given.items() if isinstance(v, Constant)],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    return model.SerializeToString(), inputs


def oracle_session(file):
    """A function from the inputs by name to the outputs."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return partial(onnxruntime.InferenceSession(file, options).run, None)


def oracle(file, inputs):
    return oracle_session(file)(inputs)


def assert_close(actual, expected, tolerance=1e-5):
    """Integers are equal. Floats are within `tolerance` of each element, or of the typical one."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        finite = np.abs(wanted[np.isfinite(wanted)].astype("f8"))
        if wanted.dtype.kind != "f" or not finite.any():
            np.testing.assert_array_equal(got, wanted)
        else:
            np.testing.assert_allclose(got, wanted, tolerance, tolerance * np.median(finite[finite > 0]))


def normal(rng, *shape):
    return rng.standard_normal(shape).astype("f4")
