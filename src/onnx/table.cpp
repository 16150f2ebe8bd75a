#include "onnx/table.h"

#include "onnx/quantized.h"

namespace tosavk::onnx {

const std::vector<const Operator*>& AllOperators() {
  static const std::vector<const Operator*> all = [] {
    using namespace operators;
    std::vector<const Operator*> rows;
    for (const Rows family :
         {Activations(), Arithmetic(),     Attention(), Classical(), Constants(),        ControlFlow(),
          Fused(),       FusedAttention(), Indexing(),  Layout(),    LinearAttentions(), Losses(),
          Norms(),       Packing(),        Pools(),     Products(),  Quantization(),     Random(),
          Recurrent(),   Reductions(),     Regions(),   Resizing(),  Sampling(),         Selections(),
          Sequences(),   Signals()}) {
      for (const Operator& row : family) rows.push_back(&row);
    }
    std::ranges::sort(rows, {}, &Operator::name);
    return rows;
  }();
  return all;
}

const Operator* FindOperator(std::string_view name) {
  const auto found = std::ranges::lower_bound(AllOperators(), name, {}, &Operator::name);
  return found != AllOperators().end() && (*found)->name == name ? *found : nullptr;
}

Value LowerAs(const Call& call, std::string_view name, Values inputs) {
  Call plain = call.With(std::move(inputs));
  if (!call.node.domain.empty()) plain.opset = call.Int("opset", kNewestOpset);
  return LowerKeepingNotes(*FindOperator(name), plain)[0];
}

}  // namespace tosavk::onnx
