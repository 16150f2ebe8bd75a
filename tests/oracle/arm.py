"""Arm's reference model and verifier, and the view of a graph that Arm's bindings give."""

import json
import subprocess
from pathlib import Path

import tosa_reference_model
from tosa.AvgPool2dAttribute import AvgPool2dAttribute
from tosa.Conv2dAttribute import Conv2dAttribute
from tosa.DType import DType
from tosa.Op import Op
from tosa.TosaGraph import TosaGraph
from tosa.TransposeConv2dAttribute import TransposeConv2dAttribute

PACKAGE = Path(tosa_reference_model.__file__).parent
BIN = PACKAGE.parent / "bin"
GENERATE_LIBRARY = PACKAGE / "libtosa_reference_generate_lib.so"
VALID, UNPREDICTABLE, ERROR = 0, 1, 2

OPERATORS = {number: name for name, number in vars(Op).items() if name.isupper()}
TYPES = {number: name.lower() for name, number in vars(DType).items() if name.isupper()}
ACCUMULATING = {
    "AVG_POOL2D": AvgPool2dAttribute,
    "CONV2D": Conv2dAttribute,
    "CONV3D": Conv2dAttribute,
    "DEPTHWISE_CONV2D": Conv2dAttribute,
    "TRANSPOSE_CONV2D": TransposeConv2dAttribute,
}


def describe(case):
    return json.loads((case / "desc.json").read_text())


def reference(case, folder, precise=True, model=None):
    """Runs the reference model, in fp64 if `precise`, and leaves its outputs in `case / folder`."""
    (case / folder).mkdir(exist_ok=True)
    command = [BIN / "tosa_reference_model", "--test_desc", case / "desc.json", "--output_dir", case / folder]
    command += [
        "--tosa_level=NONE",
        f"--precise_mode={int(precise)}",
        *(["--tosa_file", model] if model else []),
    ]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def verify(case, index, result):
    """Why output `index`, in the file `result`, does not comply, or None if it does."""
    desc = describe(case)
    file = desc["ofm_file"][index]
    command = [BIN / "tosa_verify", "--test_desc", case / "desc.json", "--ofm_name", desc["ofm_name"][index]]
    command += ["--imp_result_file", result, "--ref_result_file", case / "exact" / file]
    if desc["test_requirements"].get("bounds_file_required"):
        command += ["--bnd_result_file", case / "exact" / f"bounds_{file}"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    return None if done.returncode == 0 else " ".join(done.stdout.split())[:600] or "not compliant"


def items(table, field):
    return [getattr(table, field)(i) for i in range(getattr(table, f"{field}Length")())]


def rows(case):
    """The rows of the specification that a graph uses: "OPERATOR input weight output accumulator"."""
    graph = TosaGraph.GetRootAs((case / "test.tosa").read_bytes())
    blocks = [block for region in items(graph, "Regions") for block in items(region, "Blocks")]
    found = set()
    for block in blocks:
        tensors = {tensor.Name(): tensor for each in [*blocks, block] for tensor in items(each, "Tensors")}
        found |= {f"VARIABLE {TYPES[t.Type()]} {TYPES[t.Type()]}" for t in tensors.values() if t.Variable()}
        for op in items(block, "Operators"):
            name = OPERATORS[op.AttributeType() or op.Op()]
            if name in ("COND_IF", "WHILE_LOOP", "CONST_SHAPE"):
                found.add(name)
                continue
            inputs, outputs = items(op, "Inputs"), items(op, "Outputs")
            operands = inputs[1:2] if name == "SELECT" else inputs[: 2 if "CONV" in name else 1] or outputs
            types = [tensors[operand].Type() for operand in [*operands, outputs[0]]]
            if name in ACCUMULATING:
                attribute = ACCUMULATING[name]()
                attribute.Init(op.Attribute().Bytes, op.Attribute().Pos)
                types.append(attribute.AccType())
            found.add(" ".join([name, *(TYPES[number] for number in types)]))
    return sorted(found)


def has_shape_at_boundary(case):
    block = TosaGraph.GetRootAs((case / "test.tosa").read_bytes()).Regions(0).Blocks(0)
    return any(
        shape.Name() in items(block, "Inputs") + items(block, "Outputs") for shape in items(block, "Shapes")
    )
