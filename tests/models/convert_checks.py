"""Tests of `convert` on TFLite files, which TensorFlow makes."""

import math
import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
import tosavk
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from tosavk import ConversionError, convert

from examples.cases import reference_results

Op, Type = schema.BuiltinOperator, schema.TensorType


def from_function(function, *arrays):
    concrete = tf.function(function).get_concrete_function(*(tf.TensorSpec(x.shape, x.dtype) for x in arrays))
    return tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module())


def from_layers(*layers):
    """As most people save one: with the batch size left open."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((6, 6, 3)), *layers])
    return model, tf.lite.TFLiteConverter.from_keras_model(model)


def one_operator(code, tensors, inputs, outputs, options=None, custom=None):
    """`tensors` are (type, size, scale, zero point). The operator's inputs may include -1, an axis of 0."""
    made = [
        schema.TensorT(
            [size],
            kind,
            0,
            f"t{index}",
            scale and schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero]),
        )
        for index, (kind, size, scale, zero) in enumerate(tensors)
    ]
    made.append(schema.TensorT([], Type.INT32, 1, "axis"))
    kind = getattr(schema.BuiltinOptions, type(options).__name__[:-1], 0)
    operator = schema.OperatorT(0, [index % len(made) for index in inputs], outputs, kind, options)
    model = schema.ModelT(3, [schema.OperatorCodeT(min(code, 127), custom, 1, code)])
    model.subgraphs = [schema.SubGraphT(made, [0], outputs, [operator], "main")]
    model.buffers = [schema.BufferT(), schema.BufferT([0] * 4)]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


@pytest.fixture
def files(tmp_path):
    return tmp_path / "-my model.tflite", tmp_path / "model.tosa"


@pytest.fixture
def converted(files):
    def load(content, **options):
        files[0].write_bytes(content)
        convert(*files, **options)
        return tosavk.load(files[1])

    return load


@pytest.fixture
def refusal(files):
    def message(content, error=ConversionError, **options):
        files[0].write_bytes(content)
        with pytest.raises(error) as raised:
            convert(*files, **options)
        assert list(files[0].parent.iterdir()) == [files[0]]
        return str(raised.value)

    return message


def test_an_open_batch_size_becomes_one(converted, files):
    model, converter = from_layers(
        keras.layers.Conv2D(4, 3),
        keras.layers.LayerNormalization(),
        keras.layers.Dense(7),
        keras.layers.Flatten(),
        keras.layers.Dense(5),
    )
    converted(converter.convert())
    image = np.random.default_rng(0).normal(size=(1, 6, 6, 3)).astype(np.float32)
    np.testing.assert_allclose(*reference_results(files[1], [image]), model(image), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "dtype", "zero_point"), [(Type.INT8, "i1", -3), (Type.UINT8, "u1", 100), (Type.INT16, "i2", 0)]
)
def test_quantize_saturates(kind, dtype, zero_point, converted):
    x = np.array([0.26, 15.5, 16.5, 20, -15.5, -17, 5000, -5000, 1e30, -np.inf], np.float32)
    tensors = [(Type.FLOAT32, x.size, None, 0), (kind, x.size, 0.125, zero_point)]
    (codes,) = converted(one_operator(Op.QUANTIZE, tensors, [0], [1])).run(x)
    wanted = (np.rint(x * 8) + zero_point).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    np.testing.assert_array_equal(codes, wanted.astype(dtype), strict=True)


def test_uint8_stays_uint8(converted):
    x = np.array([0, 1, 127, 128, 200, 255], np.uint8)
    tensors = [(Type.UINT8, 6, 0.5, 0), (Type.UINT8, 6, 1.0, 0)]
    model = converted(one_operator(Op.ADD, tensors, [0, 0], [1], schema.AddOptionsT()))
    np.testing.assert_array_equal(*model.run(x), x, strict=True)

    tensors = [(Type.UINT8, size, 0.5, 7) for size in (6, 2, 2, 2)]
    model = converted(one_operator(Op.SPLIT, tensors, [-1, 0], [1, 2, 3], schema.SplitOptionsT(3)))
    np.testing.assert_array_equal(model.run(x), x.reshape(3, 2), strict=True)


@pytest.mark.parametrize("edge", [tf.uint8, tf.float32])
def test_a_quantized_network_agrees_with_tensorflow_on_loud_inputs(edge, converted):
    random = np.random.default_rng(0)
    _, converter = from_layers(keras.layers.Conv2D(8, 3, activation="relu"), keras.layers.Dense(5))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[random.uniform(-1, 1, (1, 6, 6, 3)).astype(np.float32)]]
    converter.inference_input_type = converter.inference_output_type = edge
    content = converter.convert()
    image = random.uniform(*((0, 256) if edge == tf.uint8 else (-3, 3)), (1, 6, 6, 3)).astype(edge.name)

    resolver = tf.lite.experimental.OpResolverType.BUILTIN_REF
    runner = tf.lite.Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    runner.allocate_tensors()
    runner.set_tensor(runner.get_input_details()[0]["index"], image)
    runner.invoke()
    wanted = runner.get_tensor(runner.get_output_details()[0]["index"])
    (result,) = converted(content).run(image)
    assert result.dtype == wanted.dtype
    np.testing.assert_allclose(result.astype(float), wanted, atol=0.01 * np.ptp(wanted))


REALS = np.array([[-120, -2.5, -1.5, -0.7, -0.5, 0.5, 0.7, 1.5, 2.5, 120, 3e7]], np.float32)
WHOLE = np.arange(1, 200, dtype=np.float32)
REPAIRED = {
    "round": (tf.round, REALS),
    "cast": (lambda x: tf.cast(x, tf.int32), REALS),
    "cast-to-uint8": (lambda x: tf.cast(x, tf.uint8), np.array([0, 0.7, 127.5, 128, 255.9], np.float32)),
    "integers-to-uint8": (lambda x: tf.cast(x, tf.uint8), np.array([0, 127, 128, 255], np.int32)),
    "cast-from-uint8": (lambda x: tf.cast(x, tf.float32), np.array([0, 127, 128, 255], np.uint8)),
    "log-softmax": (tf.nn.log_softmax, REALS[:, :-1]),
    "whole-quotients": (lambda x: tf.floor(x[:, None] / x), WHOLE),
    "floor-division": (lambda x: tf.math.floordiv(x[:, None], x), WHOLE),
    "whole-means": (lambda x: tf.floor(tf.reduce_mean(x, 1)), np.repeat(WHOLE[:, None], 41, 1)),
    "mean-of-all": (tf.reduce_mean, REALS),
    "whole-roots": (lambda x: tf.floor(tf.sqrt(x)), WHOLE**2),
    "division-with-relu": (lambda x: tf.nn.relu(41 / x), REALS),
    "floor-division-of-integers": (
        lambda x: tf.math.floordiv(x[:, None], x),
        np.array([-(2**30), -70001, -7, -3, 1, 3, 6, 70001, 2**30], np.int32),
    ),
    "l2-norm": (lambda x: tf.math.l2_normalize(x, -1), np.array([[3, 4], [3e-9, 4e-9], [0, 0]], np.float32)),
}


@pytest.mark.parametrize("name", REPAIRED)
def test_repaired_operator(name, converted):
    function, x = REPAIRED[name]
    (result,) = converted(from_function(function, x).convert()).run(x)
    np.testing.assert_allclose(result, function(x).numpy(), 1e-6, strict=True)


def test_the_angle_of_the_origin_is_zero(converted):
    x = np.array([[0, 1, -2, 0], [0, 1, 0, -3]], np.float32)
    (result,) = converted(from_function(lambda x: tf.atan2(x[0], x[1]), x).convert()).run(x)
    np.testing.assert_allclose(result, np.arctan2(*x), atol=1e-4)


def gelu(x, approximate):
    if approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2))


@pytest.mark.parametrize("approximate", [False, True])
def test_gelu_has_the_form_that_the_file_asks_for(approximate, converted):
    x = np.linspace(-6, 6, 49, dtype=np.float32)
    tensors = [(Type.FLOAT32, x.size, None, 0)] * 2
    model = converted(one_operator(Op.GELU, tensors, [0], [1], schema.GeluOptionsT(approximate)))
    np.testing.assert_allclose(*model.run(x), gelu(x.astype(float), approximate), atol=3e-6)


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize(("kind", "dtype"), [(Type.INT8, "i1"), (Type.UINT8, "u1")])
def test_a_quantized_gelu_has_its_form_too(kind, dtype, approximate, converted):
    """The two forms are up to five of these steps apart."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    tensors = [(kind, 256, 0.02, most), (kind, 256, 1e-4, most)]
    model = converted(one_operator(Op.GELU, tensors, [0], [1], schema.GeluOptionsT(approximate)))
    codes = np.arange(least, most + 1)
    wanted = (gelu((codes - most) * 0.02, approximate) / 1e-4 + most).clip(least, most)
    np.testing.assert_allclose(*model.run(codes.astype(dtype)), wanted, atol=0.51)


def test_a_mismatch_with_litert_is_refused_unless_the_check_is_off(refusal, converted, monkeypatch):
    monkeypatch.setattr("tosavk._tflite.convert.repair", lambda *_: None)
    content = from_function(lambda x: x % 0.7, REALS).convert()  # Arm's FLOOR_MOD is wrong.
    assert "does not match LiteRT" in (message := refusal(content)) and "is off by" in message
    assert converted(content, check=False).outputs[0].shape == REALS.shape


def test_floor_mod_is_refused_even_unchecked(refusal):
    assert "FLOOR_MOD" in refusal(from_function(lambda x: x % 0.7, REALS).convert(), check=False)


def test_other_files_and_options_are_refused(refusal):
    content = from_layers(keras.layers.Dense(5))[1].convert()
    assert "not a TFLite model" in refusal(b"")
    assert "not a TFLite model" in refusal(b"\x08\x07\x12\x07pytorch")
    for length in 8, 300, len(content) - 40:
        assert "cut off" in refusal(content[:length])
    assert "for ONNX" in refusal(content, tosavk.InputError, dtype="float16")


def test_a_custom_operator_is_named(refusal):
    content = one_operator(Op.CUSTOM, [(Type.FLOAT32, 3, None, 0)] * 2, [0], [1], custom="Sharpen")
    assert "Sharpen" in refusal(content)


NO_FORM = {
    "topk_v2": lambda x: tf.math.top_k(x, 2).values,
    "cumsum": lambda x: tf.cumsum(x, 1),
    "scatter_nd": lambda x: tf.scatter_nd([[1], [1]], x[0, :2], [3]),
    "local_response_normalization": lambda x: tf.nn.lrn(x[None, None]),
    "where": lambda x: tf.where(x > 0),
    "If": lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: x * 2, lambda: tf.sin(x)),
    "while": lambda x: tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), (0, x))[1],
    "CAST": lambda x: tf.cast(x, tf.bool),
}


@pytest.mark.parametrize("name", NO_FORM)
def test_an_operator_with_no_tosa_form_is_named(name, refusal):
    assert name in refusal(from_function(NO_FORM[name], REALS).convert())


def test_it_is_silent_but_for_a_warning_when_it_cannot_check(files):
    files[0].write_bytes(from_function(tf.sin, REALS).convert())
    command = [sys.executable, "-c", "import sys, tosavk; tosavk.convert(*sys.argv[1:])", *files]
    assert subprocess.check_output(command, stderr=subprocess.STDOUT) == b""
    environment = os.environ | {"TOSAVK_DEVICE": "no such device"}
    assert b"cannot check" in subprocess.check_output(command, stderr=subprocess.STDOUT, env=environment)


def test_a_tflite_file_is_kept_and_a_private_one_stays_so(tmp_path):
    source = tmp_path / "m.tflite"
    source.write_bytes(from_function(tf.nn.relu, np.zeros(4, "f4")).convert())
    source.chmod(0o600)
    with pytest.raises(tosavk.InputError, match="itself"):
        convert(source, source)
    convert(source, tmp_path / "m.tosa")
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600, 0o600]
