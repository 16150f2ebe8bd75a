"""Edits the inputs and outputs of a .tosa file in place."""

import struct
from typing import Any

from tosa.TosaGraph import TosaGraph


def relabel(graph: bytes, names: list[str], input_order: list[int], output_order: list[int]) -> bytes:
    """Gives the graph the module's input names and its order of inputs and outputs.

    The backend keeps neither. A FlatBuffer refers to a string by a forward distance, so new strings can
    go at its end, and no weight has to be parsed or moved.
    """
    data = bytearray(graph)
    block = TosaGraph.GetRootAs(graph).Regions(0).Blocks(0)

    def references(table: Any, slot: int) -> range:
        field = table._tab.Offset(4 + 2 * slot)
        start = table._tab.Vector(field) if field else 0
        return range(start, start + 4 * table._tab.VectorLen(field), 4) if field else range(0)

    def point(reference: int, position: int) -> None:
        struct.pack_into("<I", data, reference, position - reference)

    inputs, outputs = references(block, 3), references(block, 4)
    renamed = {}
    for reference, name, index in zip(inputs, names, input_order, strict=True):
        data += bytes(-len(data) % 4)
        renamed[block.Inputs(index)] = len(data)
        point(reference, len(data))
        data += struct.pack("<I", len(name.encode())) + name.encode() + b"\0"
    for reference, index in zip(outputs, output_order, strict=True):
        point(reference, block._tab.Indirect(outputs[index]))
    tensors = (block.Tensors(index)._tab for index in range(block.TensorsLength()))
    uses = [tensor.Pos + tensor.Offset(4) for tensor in tensors]
    uses += [use for index in range(block.OperatorsLength()) for use in references(block.Operators(index), 3)]
    for reference in uses:
        if (position := renamed.get(block._tab.String(reference))) is not None:
            point(reference, position)
    return bytes(data)
