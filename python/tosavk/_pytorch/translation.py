"""Turns a PyTorch program into an ONNX model, through torch.onnx."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir
import onnxscript.optimizer
import onnxscript.rewriter
import torch
from onnx_ir.passes import common as passes
from onnxscript.rewriter.rules import common as rules

from .._progress import step
from ..errors import ExportError
from .corrections import IN_PLACE_TRANSLATIONS, OPSET, OWN_DOMAIN, TRANSLATIONS, grouped_product, untranslated

# The exporter's other rewrites are left out because some change results: one takes `x + 1e-8` for `x`.
_BATCH_NORM_RULES = [
    rules.fuse_batchnorm_into_conv_rule,
    rules.fuse_batchnorm_into_conv_transpose_rule,
    rules.fuse_batchnorm_into_gemm_rule,
]
_STACK_TRACE = "pkg.torch.onnx.stack_trace"
# The wrappers', which a refusal would give as the user's source line.
_WRAPPERS = "|".join(re.escape(str(Path(__file__).with_name(name))) for name in ("signature.py", "state.py"))
_OWN_FRAME = re.compile(rf'File "({_WRAPPERS})".*\n.*\n?')
_LONGEST_CAUSE = 300  # Characters. PyTorch's messages go on to print whole graphs.


def translate(
    trace: Callable[[], torch.export.ExportedProgram],
    input_names: Sequence[str],
    output_names: Sequence[str],
    state: Mapping[str, torch.Tensor],
) -> torch.onnx.ONNXProgram:
    """The program's last inputs and outputs are the old and new values of `state`, which has the first."""
    table = TRANSLATIONS | (IN_PLACE_TRANSLATIONS if state else {})
    # It exists only once transformers has been imported.
    if grouped := getattr(torch.ops.transformers, "grouped_mm_fallback", None):
        table[grouped.default] = grouped_product
    result = _translate_all(trace, table)
    if any(node.domain == OWN_DOMAIN for node in result.model.graph.all_nodes()):
        result.model.opset_imports[OWN_DOMAIN] = 1
    signature = result.exported_program.graph_signature
    if changed := [*signature.buffers_to_mutate.values(), *signature.parameters_to_mutate.values()]:
        names = ", ".join(name.partition("module.")[2] or name for name in changed)
        raise ExportError(f"`forward` updates {names}, but only a buffer of the module can be state")
    with step("simplifying"):
        _simplify(result.model)
    graph = result.model.graph
    for node in graph.all_nodes():
        if frames := node.metadata_props.get(_STACK_TRACE):
            node.metadata_props[_STACK_TRACE] = _OWN_FRAME.sub("", frames)
    all_names = [*input_names, *state, *output_names, *(f"{name}.next" for name in state)]
    for value, name in zip([*graph.inputs, *graph.outputs], all_names, strict=True):
        value.name = name
    passes.NameFixPass()(result.model)
    for value, initial in zip(graph.inputs[len(input_names) :], state.values(), strict=True):
        if initial.any():
            value.const_value = ir.tensor(initial.contiguous(), name=value.name)
            graph.register_initializer(value)
    return result


def _translate_all(
    trace: Callable[[], torch.export.ExportedProgram], table: dict[Any, Callable[..., Any]]
) -> torch.onnx.ONNXProgram:
    """torch.onnx stops at the first operator that it lacks.

    Each one gets a stand-in and the translation starts again, so that the importer can list them all,
    beside its own refusals.
    """
    while True:
        with step("tracing"):
            program = trace()  # Anew, because a failed translation leaves a program unusable.
        try:
            with step("translating"):
                return torch.onnx.export(
                    program,
                    opset_version=OPSET,
                    custom_translation_table=table,
                    optimize=False,
                    verbose=False,
                )
        except torch.onnx.OnnxExporterError as error:
            named = re.search(r"translating node .*?target=torch\.ops\.([\w.]+)", str(error))
            operator = named and functools.reduce(getattr, named[1].split("."), torch.ops)
            if not operator or operator in table:
                raise ExportError(
                    f"torch.onnx cannot translate {operator or 'it'}: {_cause(error)}"
                ) from error
            table[operator] = _stand_in(operator)


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0][:_LONGEST_CAUSE] or type(error).__name__


def _stand_in(operator: Any) -> Callable[..., Any]:
    def translation(*arguments: Any, **_: Any) -> Any:
        operand = next((value for value in arguments if isinstance(value, ir.Value)), 0)
        first = untranslated(operator.namespace, operator.overloadpacket.__name__, operand)
        further = [onnxscript.opset23.Identity(first) for _ in operator._schema.returns[1:]]
        return (first, *further) if further else first

    return translation


def _simplify(model: ir.Model) -> None:
    passes.InlinePass()(model)
    onnxscript.optimizer.fold_constants(model, onnx_shape_inference=True)
    passes.RemoveUnusedNodesPass()(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    onnxscript.rewriter.rewrite(model, _BATCH_NORM_RULES)
    passes.OutputFixPass()(model)
    for weight in model.graph.initializers.values():
        tensor = weight.const_value
        if isinstance(tensor, ir.Tensor) and tensor.dtype == ir.DataType.FLOAT and tensor.numpy().flags.fnc:
            # NumPy would write a transposed matrix to the file one number at a time.
            in_order = functools.partial(_in_order, tensor)
            weight.const_value = ir.LazyTensor(in_order, tensor.dtype, tensor.shape, name=tensor.name)


def _in_order(tensor: ir.Tensor) -> ir.Tensor:
    return ir.Tensor(torch.from_numpy(tensor.numpy()).contiguous().numpy())
