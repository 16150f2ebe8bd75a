#include "onnx/uses.h"

#include "onnx/table.h"

namespace tosavk::onnx {
namespace {

using Sight = Use::Sight;
using Width = Use::Width;

constexpr int64_t kWorkPerName = 4;

bool IsStep(const Operator& row, const Node& node) {
  const auto to = std::ranges::find(node.attributes, "to", &Attribute::name);
  const bool casts_to_float = to != node.attributes.end() && !to->integers.empty() &&
                              IsFloat(TypeOf(static_cast<Element>(to->integers[0])));
  return row.flow == Flow::kStep && !casts_to_float;
}

bool IsElementwise(const Operator& row) { return row.flow != Flow::kOther && row.flow != Flow::kIndexed; }

bool IsNorm(const Operator& row) {
  return row.role == Role::kSoftmax || (row.precision == Precision::kBounded && !IsElementwise(row));
}

// What leads to it is not large, or it would saturate or overflow.
bool TakesModest(const Operator& row) {
  return row.precision == Precision::kBounded || row.role == Role::kExponential;
}

bool IsActivation(const Operator& row) {
  return TakesModest(row) ||
         (IsElementwise(row) && std::ranges::contains(operators::Activations(), row.name, &Operator::name));
}

Sight SightOf(const Operator& row, bool is_step, Sight result) {
  if (row.role == Role::kSoftmax) return Sight::kSoftmax;
  if (IsProduct(row) || IsNorm(row)) return Sight::kPlain;
  if (is_step || result == Sight::kStep) return Sight::kStep;
  if (row.role == Role::kSquash) return Sight::kSquash;
  const bool is_simple = row.precision == Precision::kAsGiven || row.precision == Precision::kCommon;
  return result == Sight::kSoftmax && is_simple && IsElementwise(row) ? result : Sight::kPlain;
}

Width WidthOf(const Operator& row, size_t input, bool is_step, Width result) {
  if (row.role == Role::kPeriodic || (row.role == Role::kSampler && input == 1)) return Width::kPhase;
  if (row.role == Role::kRecurrence && (input == 3 || input == 4))
    return std::max(result, Width::kSinceProduct);
  if (row.role == Role::kLogarithm) return std::max(result, Width::kLogarithm);
  if (IsProduct(row)) return result >= Width::kSinceActivation ? Width::kSinceActivation : Width::kAny;
  if (IsNorm(row) || (result == Width::kLogarithm && TakesModest(row))) return Width::kAny;
  if (result == Width::kSinceActivation && IsActivation(row)) return Width::kSinceProduct;
  return is_step ? std::max(result, Width::kSinceProduct) : result;
}

// What a node asks of one input, given what is asked of its results.
Use UseOf(const Operator& row, const Node& node, size_t input, const Use& result) {
  if (row.role == Role::kSizes) return {};
  const bool is_step = IsStep(row, node);
  const bool takes_scores = row.role == Role::kSoftmax || row.role == Role::kExponential ||
                            (row.role == Role::kAttention && input == row.mask);
  const bool places = row.flow == Flow::kIndexed && input == std::min<size_t>(1, node.inputs.size() - 1);
  return {.sight = SightOf(row, is_step, result.sight),
          .width = WidthOf(row, input, is_step, result.width),
          .is_score = takes_scores || (result.is_score && IsElementwise(row)),
          .is_index = result.is_index || places,
          .is_state = row.role == Role::kRecurrence ? input == 3 : result.is_state && IsElementwise(row)};
}

}  // namespace

Use& Use::operator|=(const Use& other) {
  return *this = {std::max(sight, other.sight), std::max(width, other.width), is_score || other.is_score,
                  is_index || other.is_index, is_state || other.is_state};
}

Use Uses::Of(std::string_view name) const {
  const auto found = name.empty() ? uses_.end() : uses_.find(name);
  return found == uses_.end() ? Use() : found->second;
}

Use Uses::Of(const Node& node) const {
  Use use;
  for (const std::string& name : node.outputs) use |= Of(name);
  return use;
}

const Uses& UseFinder::InMain() {
  return Walk(file_.graph, std::vector<Use>(file_.graph.outputs.size(), {.sight = Sight::kPlain}), 0);
}

// What one iteration of a loop gives, the next one takes, so its body is walked until it asks for nothing
// new.
const Uses& UseFinder::Inside(const Node& node, const Uses& around, const Graph& graph, int depth) {
  // Loop's body takes the iteration and the condition first, and gives the condition first.
  const size_t shift = node.op == "Loop" ? 1 : 0;
  const bool repeats = node.op == "Loop" || node.op == "Scan";
  std::vector<Use> outputs(graph.outputs.size());
  for (size_t i = 0; i < node.outputs.size() && i + shift < outputs.size(); ++i)
    outputs[i + shift] = around.Of(node.outputs[i]);
  for (;;) {
    const Uses& uses = Walk(graph, outputs, depth);
    const std::vector<Use> before = outputs;
    for (size_t i = 0; repeats && i < outputs.size() && i + shift < graph.inputs.size(); ++i)
      outputs[i] |= uses.Of(graph.inputs[i + shift].name);
    if (outputs == before) return uses;
  }
}

const Uses& UseFinder::Walk(const Graph& graph, const std::vector<Use>& outputs, int depth) {
  builder_.Spend(kWorkPerName * std::ssize(outputs));
  const auto [entry, is_new] = found_.try_emplace({&graph, outputs});
  Uses& uses = entry->second;
  if (!is_new) return uses;
  CheckNesting(depth);
  for (size_t i = 0; i < outputs.size(); ++i) uses.uses_[graph.outputs[i].name] |= outputs[i];
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    builder_.Spend(kWorkPerName * (std::ssize(node->inputs) + std::ssize(node->outputs)) +
                   std::ssize(node->attributes) * (1 + std::ssize(node->inputs)));
    const Function* function = file_.FunctionOf(*node);
    if (function) PassThrough(*node, function->body, uses, depth);
    for (const Attribute& attribute : node->attributes) {
      if (attribute.graph) PassThrough(*node, *attribute.graph, uses, depth);
    }
    const Operator* row = function ? nullptr : FindOperator(node->op);
    const Use result = uses.Of(*node);
    for (size_t i = 0; row && i < node->inputs.size(); ++i)
      uses.uses_[node->inputs[i]] |= UseOf(*row, *node, i, result);
  }
  return uses;
}

void UseFinder::PassThrough(const Node& node, const Graph& graph, Uses& uses, int depth) {
  const Uses& inner = Inside(node, uses, graph, depth + 1);
  builder_.Spend(kWorkPerName * (std::ssize(graph.inputs) + std::ssize(graph.captures)));
  for (size_t i = 0; i < std::min(node.inputs.size(), graph.inputs.size()); ++i)
    uses.uses_[node.inputs[i]] |= inner.Of(graph.inputs[i].name);
  for (const std::string& name : graph.captures) uses.uses_[name] |= inner.Of(name);
}

void CheckNesting(int depth) {
  if (depth > kMaxNesting)
    throw Abort{
        {ErrorCode::kResourceLimit, "the model's functions call themselves, or its graphs nest too deeply"}};
}

}  // namespace tosavk::onnx
