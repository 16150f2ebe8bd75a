"""Makes a small MobileNetV2 in TFLite and converts it, into a folder as examples/export.py does.

    ./dev python examples/tflite/requirements.txt -m examples.tflite.export tflite-fp32 tflite-int8

The expected results are TFLite's, or for INT8 those of Arm's reference model, with TFLite's as source_0.npy.
"""

import argparse
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tosavk
from numpy.typing import NDArray
from sklearn.datasets import load_sample_images

from examples.cases import new_case, reference_results, save_arrays

SIDE = 96


def photographs() -> NDArray[np.float32]:
    """Square tiles of the two photographs in scikit-learn, from -1 to 1."""
    corners = [(y, x) for y in range(0, 4 * SIDE, SIDE) for x in range(0, 6 * SIDE, SIDE)]
    tiles = [image[y : y + SIDE, x : x + SIDE] for image in load_sample_images().images for y, x in corners]
    return (np.stack(tiles) / 127.5 - 1).astype(np.float32)


def network(images: NDArray[np.float32]) -> Any:
    """Seeded weights, and batch norm set from the images so that every layer is well scaled."""
    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2((SIDE, SIDE, 3), alpha=0.35, weights=None, classes=10)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
    model(images, training=True)
    return model


def export_case(quantized: bool, folder: Path) -> None:
    images = photographs()
    converter = tf.lite.TFLiteConverter.from_keras_model(network(images))
    if quantized:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in images)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    (folder / "model.tflite").write_bytes(converter.convert())
    tosavk.convert(folder / "model.tflite", folder / "model.tosa")

    interpreter = tf.lite.Interpreter(
        str(folder / "model.tflite"),
        experimental_op_resolver_type=tf.lite.experimental.OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    (given,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    image = images[8:9]
    if quantized:
        scale, zero_point = given["quantization"]
        image = (np.rint(image / scale) + zero_point).clip(-128, 127).astype(np.int8)
    interpreter.set_tensor(given["index"], image)
    interpreter.invoke()
    results = [interpreter.get_tensor(result["index"])]
    if quantized:
        save_arrays(folder, "source", results)
        results = reference_results(folder / "model.tosa", [image])
    save_arrays(folder, "input", [image])
    save_arrays(folder, "expected", results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=["tflite-fp32", "tflite-int8"])
    for case in parser.parse_args().cases:
        with new_case(case) as folder:
            export_case(case.endswith("int8"), folder)


if __name__ == "__main__":
    main()
