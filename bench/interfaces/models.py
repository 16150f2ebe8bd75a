"""Seeded ONNX models that need no exporter."""

from pathlib import Path

import numpy as np

from bench.weights import uniform

INPUT = "x"


def write_network(path: Path, layers: int, shape: tuple[int | str, int | str, int]) -> None:
    """The feed-forward blocks of a transformer. A name in `shape` leaves that size open."""
    from onnx.helper import make_node

    import onnx

    width = shape[-1]
    nodes, weights, value = [], {"gain": np.ones(width, np.float32)}, INPUT
    for layer in range(layers):
        up, down, normed, inner, active, change, result = (
            f"{name}{layer}" for name in ("up", "down", "normed", "inner", "active", "change", "result")
        )
        weights[up] = uniform(up, (width, 4 * width), width**-0.5)
        weights[down] = uniform(down, (4 * width, width), (4 * width) ** -0.5)
        nodes += [
            make_node("LayerNormalization", [value, "gain"], [normed]),
            make_node("MatMul", [normed, up], [inner]),
            make_node("Relu", [inner], [active]),
            make_node("MatMul", [active, down], [change]),
            make_node("Add", [value, change], [result]),
        ]
        value = result
    ports = ([onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, shape)] for n in (INPUT, value))
    graph = onnx.helper.make_graph(nodes, "blocks", *ports)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)], ir_version=10)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, name) for name, w in weights.items())
    onnx.save(model, path)
