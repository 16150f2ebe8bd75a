"""The cases that the onnx package generates for each operator, with its reference's results."""

import warnings

import numpy as np
import tosavk
from onnx.reference import ReferenceEvaluator

import onnx
from onnx import numpy_helper

REFUSED = (tosavk.UnsupportedError, tosavk.LimitError)


def collect():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def one_of_each(cases):
    """The last case of each operator that has one of a single node."""
    return list(
        {case.model.graph.node[0].op_type: case for case in cases if len(case.model.graph.node) == 1}.values()
    )


def has_float64(case):
    """Such a case takes seconds to compile."""
    graph = case.model.graph
    types = [value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)]
    types += [a.i for node in graph.node for a in node.attribute if a.name == "to"]
    return onnx.TensorProto.DOUBLE in types


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def with_constants(model, inputs, names):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.initializer.extend(numpy_helper.from_array(as_array(inputs[name]), name) for name in names)
    return copy.SerializeToString()


def importable(case, as_constants=False, constants=()):
    """The case's file and its inputs, less those that become constants: all tensors, or the named ones."""
    graph = case.model.graph
    inputs = dict(zip((value.name for value in graph.input), case.data_sets[0][0], strict=False))
    tensors = {value.name for value in graph.input if value.type.HasField("tensor_type")}
    file = with_constants(case.model, inputs, tensors & inputs.keys() if as_constants else constants)
    return file, {info.name: as_array(inputs[info.name]) for info in tosavk.inspect(file).inputs}


def difference(case, outputs, wanted):
    """Why the outputs are not the expected ones, if they are not."""
    for actual, expected in zip(outputs, map(as_array, wanted), strict=True):
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
        if expected.dtype.kind in "biu":
            same = actual == expected
        else:
            # ONNX's own runner has this tolerance for bfloat16, and the case's for all else.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            same = np.isclose(actual.astype("f8"), expected.astype("f8"), rtol, case.atol, equal_nan=True)
        if not same.all():
            return f"{actual[~same][:3]}, not {expected[~same][:3]}, in {(~same).sum()} of {same.size}"
    return None


def evaluated(file, inputs, wide):
    """What ONNX's reference evaluator gives for the graph itself, with each float as float64 if `wide`."""
    model = onnx.load_from_string(file)
    if wide:
        inputs = inputs | {tensor.name: as_array(tensor) for tensor in model.graph.initializer}
        inputs = {name: x.astype("f8") if x.dtype.kind == "f" else x for name, x in inputs.items()}
        for attribute in (a for node in model.graph.node for a in node.attribute):
            if attribute.name == "to" and attribute.i in (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT):
                attribute.i = onnx.TensorProto.DOUBLE
            elif attribute.HasField("t") and as_array(attribute.t).dtype.kind == "f":
                attribute.t.CopyFrom(numpy_helper.from_array(as_array(attribute.t).astype("f8")))
    return ReferenceEvaluator(model).run(None, inputs)


def is_closer(case, outputs):
    """Whether FP16 outputs that miss the expected ones do so only where those are further from float64's.

    ONNX's generators round each step to FP16, which can take up the whole tolerance.
    """
    given, wanted = case.data_sets[0]
    if not all(getattr(y, "dtype", None) == np.float16 for y in outputs):
        return False
    inputs = dict(zip((value.name for value in case.model.graph.input), map(as_array, given), strict=False))
    exact = evaluated(case.model.SerializeToString(), inputs, wide=True)
    for ours, theirs, true in zip(outputs, map(as_array, wanted), exact, strict=True):
        misses = ~np.isclose(ours.astype("f8"), theirs.astype("f8"), case.rtol, case.atol, equal_nan=True)
        if not (abs(ours - true) < abs(theirs - true))[misses].all():
            return False
    return not difference(case, [y.astype("f8") for y in outputs], exact)


def is_random(case):
    """Whether it expects the very numbers that NumPy drew, which ONNX asks of no runtime."""
    return any(
        node.op_type.startswith(("Random", "Bernoulli")) or (node.op_type == "Dropout" and node.input[2:])
        for node in case.model.graph.node
    )


def kinds(arrays):
    return [(array.dtype, array.shape) for array in arrays]


def verdict(case, device, as_constants=False):
    """Gives "right", "refused", "random", "disputed" or "wrong", and why.

    A few cases expect their generator's rounding errors, or a precision that their own graph does not have.
    One is disputed if we miss it, but meet its tolerance against an evaluation of its graph.
    """
    try:
        file, inputs = importable(case, as_constants)
        outputs = tosavk.load(file, device).run(**inputs)
    except REFUSED as error:
        return "refused", str(error)
    except tosavk.Error as error:
        return "wrong", repr(error)
    if not (cause := difference(case, outputs, case.data_sets[0][1])):
        return "right", ""
    if is_random(case) and kinds(outputs) == kinds(map(as_array, case.data_sets[0][1])):
        return "random", cause
    for wide in False, True:
        wanted = [
            y.astype(ours.dtype) for y, ours in zip(evaluated(file, inputs, wide), outputs, strict=True)
        ]
        if not difference(case, outputs, wanted):
            return "disputed", cause
    return "wrong", cause
