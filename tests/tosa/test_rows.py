"""The manual's table, which operators_test.cpp keeps equal to the code's, against the specification's."""

import json
import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs/operators.md"
HAS_ACC_TYPE = ("AVG_POOL2D", "CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D")


def manual_rows():
    """From "OPERATOR input weight output accumulator" to the alternatives that enable it."""
    rows, operator = {}, None
    for line in MANUAL.read_text().partition("| Operator | Inputs |")[2].splitlines()[2:]:
        name, _, needs, cell = (part.strip() for part in line.strip("|").split("|"))
        operator = name or operator
        for row in cell.split(", "):
            types = re.findall(r"\w+", row)
            types = [] if row == "any" else types if "→" in row else [types[0], *types]
            either = [["PRO-FP"], ["PRO-INT"]]
            rows[" ".join([operator, *types])] = (
                either if needs == "either profile" else [sorted(needs.split(" and "))]
            )
    return rows


def test_the_table_has_the_rows_of_the_specification(corpus):
    expected = {}
    for row in json.loads((corpus / "tosa/support-rows.json").read_text()):
        types = {key: re.sub("^i", "int", name.removesuffix("_t")) for key, name in row["types"].items()}
        both = types.get("in_out_t") or types.get("in_t") or types.get("out_t")
        acc = types["acc_t"] if row["operator"] in HAS_ACC_TYPE else None
        columns = [row["operator"], both, types.get("weight_t"), types.get("out_t", both), acc]
        expected[" ".join(filter(None, columns))] = sorted(map(sorted, row["requires"]))
    assert len(expected) == 389
    assert manual_rows() == expected
