#include "onnx/uses.h"

#include "onnx/scope.h"

namespace tosavk::onnx {
namespace {

bool IsStep(const Operator& row, const Node& node, const Scope& scope) {
  const Attribute* to = scope.Resolve(node.attributes, "to");
  const bool casts_to_float =
      to && !to->integers.empty() && IsFloat(TypeOf(static_cast<Element>(to->integers[0])));
  return row.flow == Flow::kStep && !casts_to_float;
}

}  // namespace

Uses::Uses(const Graph& graph, const Scope& scope) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const Operator* row = FindOperator(node->op);
    if (!row || node->inputs.empty()) continue;
    const auto gives = [&](const std::unordered_set<std::string_view>& names) {
      return std::ranges::any_of(
          node->outputs, [&](const std::string& name) { return !name.empty() && names.contains(name); });
    };
    const bool is_elementwise = row->flow != Flow::kOther && row->flow != Flow::kIndexed;
    if (IsStep(*row, *node, scope) || (is_elementwise && gives(sharp)))
      sharp.insert(node->inputs.begin(), node->inputs.end());
    if (gives(indices) && node->op != "Shape") indices.insert(node->inputs.begin(), node->inputs.end());
    if (row->flow == Flow::kIndexed)
      indices.insert(node->inputs[std::min<size_t>(1, node->inputs.size() - 1)]);
  }
}

}  // namespace tosavk::onnx
