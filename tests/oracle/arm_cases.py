"""Chooses, with a seed, among the cases that Arm's generator offers, and has it write them."""

import random
import re
from collections import defaultdict
from dataclasses import dataclass

import arm
import semver
from generator.tosa_test_gen import TosaTestGen
from generator.tosa_test_select import TosaTestSelect
from generator.tosa_verif_build_tests import parseArgs
from schemavalidation.schemavalidation import TestDescSchemaValidator

EXTENSIONS = "int16 int4 bf16 fp8e4m3 fp8e5m2 fft variable controlflow dynamic doubleround inexactround"
LAST_OPCODE = 75

# The generator checks what it has just written against a JSON schema, which takes most of its time.
TestDescSchemaValidator.validate_config = lambda *_, **__: None

WINDOWS = "avg_pool2d|max_pool2d|conv2d|depthwise_conv2d|transpose_conv2d"
FLOW = "cond_if.*|while_loop"
SPECIAL = f"{WINDOWS}|{FLOW}|conv3d|matmul|reduce_sum|r?fft2d|resize|gather|scatter"
OTHERS = f"(?!({SPECIAL})$).*"
NOT_BOOL = "(?<!_b)_idx"  # The generator offers GATHER and SCATTER of bool, which came after 1.0.


@dataclass(frozen=True)
class Recipe:
    operators: str  # A pattern.
    arguments: str  # For Arm's generator.
    picks: int = 1  # From each group of like cases.
    negative: bool = False
    names: str = ""  # A pattern that a case's name must hold.


# Arm writes a dot-product test only if it has 1,000 results, so those operators get shapes of their own.
SAMPLE = [
    Recipe(OTHERS, "--tensor-dim-range 3,14 --target-rank 2 3"),
    Recipe(OTHERS, "--target-shape 256,256", names="_full"),  # Every value of a narrow type.
    Recipe(FLOW, "--tensor-dim-range 3,14 --target-rank 2"),
    Recipe(WINDOWS, "--target-shape 1,19,18,8 --tensor-dim-range 4,12 --conv-kernel 3,3 2,1"),
    Recipe("conv3d", "--target-shape 1,7,9,8,3 --tensor-dim-range 4,8 --conv-kernel 2,1,3"),
    Recipe("matmul", "--target-shape 2,35,40 --tensor-dim-range 17,50"),
    Recipe("reduce_sum", "--target-shape 35,33,37"),
    Recipe("r?fft2d", "--target-shape 2,32,32"),
    Recipe("resize", "--target-shape 1,7,9,3 --max-resize-output-dim 64"),
    Recipe("gather|scatter", "--tensor-dim-range 2,20", names=NOT_BOOL),
    Recipe(
        f"(?!({WINDOWS})$).*",
        "--tensor-dim-range 2,9 --target-rank 1 2 3 4 5 --conv-kernel 2,1,1",
        negative=True,
    ),
    Recipe(WINDOWS, "--tensor-dim-range 2,12 --conv-kernel 2,2 --max-pooling-kernel 2", negative=True),
]

FULL = [
    Recipe(OTHERS, "--tensor-dim-range 1,33 --target-rank 0 1 2 3", 3),
    Recipe(FLOW, "--tensor-dim-range 1,33", 4),
    Recipe(OTHERS, "--tensor-dim-range 1,7 --target-rank 4 5 6 --no-special-tests", 2),
    Recipe(OTHERS, "--target-shape 2,8,16 4,64 --no-special-tests", 2),
    Recipe(
        "add|exp|cast|reduce_max|argmax|transpose|rescale",
        "--target-shape 65537,2 1,65535 --no-special-tests",
    ),
    Recipe(
        WINDOWS, "--target-shape 2,17,14,5 1,12,16,32 --tensor-dim-range 4,34 --conv-kernel 1,1 3,3 5,2", 6
    ),
    Recipe(WINDOWS, "--target-shape 1,29,26,3 --tensor-dim-range 2,9 --conv-kernel 2,3 --oversize", 2),
    Recipe(f"{WINDOWS}|conv3d|resize", "--tensor-dim-range 2,4 --level-8k-sizes --no-special-tests"),
    Recipe("conv3d", "--target-shape 1,8,7,9,5 2,4,6,6,16 --tensor-dim-range 4,18", 4),
    Recipe("matmul", "--target-shape 3,37,53 1,70,129 --tensor-dim-range 32,130", 6),
    Recipe("matmul", "--target-shape 1,64,256 2,1000,3 1,128,1030 --tensor-dim-range 16,17", 8),
    Recipe("reduce_sum", "--target-shape 35,33,37 15,1001 1024,300", 8),
    Recipe("r?fft2d", "--target-shape 1,32,64 64,1,32 4,128,4 1,2,1024", 8),
    Recipe("resize", "--tensor-dim-range 1,20 --max-resize-output-dim 150", 12),
    Recipe("gather|scatter", "--tensor-dim-range 1,48", 2, names=NOT_BOOL),
    Recipe(".*", "--tensor-dim-range 1,11 --conv-kernel 3,3 1,2,1", 4, negative=True),
]


def _group(test):
    """Cases differ in kind if they have another error, or other types, modes or test data."""
    if test.error:
        return test.opStr, test.error
    details = [test.argsDict.get(key) for key in ("out_type", "output_dtype", "acc_type", "mode", "td_type")]
    return test.opStr, str(test.dtype), str(details), str(sorted(test.argsDict["extensions_required"]))


def write(recipe, folder, seed):
    """Writes the recipe's cases under `folder`, and gives the folder of each."""
    extensions = [f"tosa-ext-{name}" for name in EXTENSIONS.split()]
    options = parseArgs(
        ["-o", str(folder), "--seed", str(seed), "--generate-lib-path", str(arm.GENERATE_LIBRARY)]
        + ["--profile", "all", "--extension", *extensions, "--fp-values-range=-max,max"]
        # Arm's generator cannot write a WHILE_LOOP whose inputs are constant.
        + ([] if recipe.negative or recipe.operators == FLOW else ["--random-const-inputs"])
        + recipe.arguments.split()
    )
    generator = TosaTestGen(options, semver.Version(1, 0, 2))
    groups = defaultdict(list)
    for key, entry in generator.TOSA_OP_LIST.items():
        if int(entry["op"]) > LAST_OPCODE or not re.fullmatch(
            recipe.operators, generator.getOperatorNameStr(key)
        ):
            continue
        kind = "negative" if recipe.negative else "positive"
        for arguments in generator.genOpTestList(
            key, options.target_shapes, options.target_ranks, None, kind
        ):
            test = TosaTestSelect(arguments)
            if test.isSupported(options.profile, options.extension) and re.search(recipe.names, str(test)):
                groups[_group(test)].append(test)
    cases = set()
    for key, tests in groups.items():
        for test in random.Random(f"{seed} {key}").sample(tests, min(recipe.picks, len(tests))):
            if not generator.serializeTest(test):
                raise RuntimeError(f"Arm's generator could not write {test}")
            cases.add(folder / test.opName / str(test))
    return sorted(cases)


def error_kinds():
    """Every kind of error that the generator can put into an operator of TOSA 1.0."""
    table = TosaTestGen(
        parseArgs(["--generate-lib-path", str(arm.GENERATE_LIBRARY)]), semver.Version(1, 0, 2)
    )
    entries = [entry for entry in table.TOSA_OP_LIST.values() if int(entry["op"]) <= LAST_OPCODE]
    return {
        find(check=False, op=op)["error_name"] for op in entries for find in op.get("error_if_validators", [])
    }
