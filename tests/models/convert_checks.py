"""Tests of `convert`. test_exporters.py runs them beside TensorFlow and Arm's converters."""

import tempfile
import unittest
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from examples.cases import reference_results
from python.tosavk import ConversionError, convert


def tflite(*layers):
    """As most people save one: with the batch size left open."""
    model = keras.Sequential([keras.Input((6, 6, 3)), *layers])
    return model, tf.lite.TFLiteConverter.from_keras_model(model).convert()


class ConvertTest(unittest.TestCase):
    def setUp(self):
        keras.utils.set_random_seed(0)
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source, self.path = folder / "-my model.tflite", folder / "model.tosa"

    def assert_refused(self, content, words):
        self.source.write_bytes(content)
        with self.assertRaisesRegex(ConversionError, words):
            convert(self.source, self.path)
        self.assertEqual(list(self.source.parent.iterdir()), [self.source])

    def test_an_open_batch_size_becomes_one(self):
        model, content = tflite(keras.layers.Conv2D(4, 3), keras.layers.Flatten(), keras.layers.Dense(5))
        self.source.write_bytes(content)
        convert(self.source, self.path)
        image = np.random.default_rng(0).normal(size=(1, 6, 6, 3)).astype(np.float32)
        np.testing.assert_allclose(*reference_results(self.path, [image]), model(image), atol=1e-5)

    def test_other_files_are_refused(self):
        self.assert_refused(b"", "not a TFLite model")
        self.assert_refused(b"\x08\x07\x12\x07pytorch", "not a TFLite model")
        self.assert_refused(tflite(keras.layers.Dense(5))[1][:300], "cut off")

    def test_an_operator_with_no_tosa_form_is_named(self):
        _, content = tflite(keras.layers.Lambda(lambda x: tf.math.top_k(x, 2).values))
        self.assert_refused(content, "(?i)topk")
