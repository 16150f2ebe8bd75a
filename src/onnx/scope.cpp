#include "onnx/scope.h"

#include <set>

#include "base/shape_env.h"
#include "onnx/quantized.h"

namespace tosavk::onnx {
namespace {

constexpr int64_t kWorkPerNode = 128, kWorkPerName = 4;
constexpr size_t kMaxRefusals = 1000;

// Thrown for a name whose node was refused, which has been said already.
struct Lost {};

std::string Describe(const Node& node) {
  const auto output = std::ranges::find_if_not(node.outputs, &std::string::empty);
  const std::string& name = node.name.empty() && output != node.outputs.end() ? *output : node.name;
  const bool is_plain = FindOperator(node.op) != nullptr;
  return Format("{} node {}{}", is_plain ? node.op : Quote(node.op), Quote(name),
                node.source.empty() ? "" : Format(" (from {:?})", node.source.substr(0, 200)));
}

Error AtNode(const Node& node, const Error& error) {
  return {error.code, Format("{}: {}", Describe(node), error.message)};
}

Error UnknownOperator(const Node& node) {
  return AtNode(node, {ErrorCode::kUnsupported, "the operator is not supported"});
}

void CollectUnknown(const File& file, const Graph& graph, std::set<const Graph*>& seen,
                    std::vector<Error>& errors, int depth);

void CollectUnknown(const File& file, const Node& node, std::set<const Graph*>& seen,
                    std::vector<Error>& errors, int depth) {
  if (const Function* function = file.FunctionOf(node)) {
    CollectUnknown(file, function->body, seen, errors, depth + 1);
  } else if (!FindOperator(node.op) && errors.size() < kMaxRefusals) {
    errors.push_back(UnknownOperator(node));
  }
  for (const Attribute& attribute : node.attributes) {
    if (attribute.graph) CollectUnknown(file, *attribute.graph, seen, errors, depth + 1);
  }
}

void CollectUnknown(const File& file, const Graph& graph, std::set<const Graph*>& seen,
                    std::vector<Error>& errors, int depth) {
  if (depth > kMaxNesting || !seen.insert(&graph).second) return;
  for (const Node& node : graph.nodes) CollectUnknown(file, node, seen, errors, depth);
}

}  // namespace

Values Scope::RunMain(Import& import, Values inputs, const Values& state) {
  const Graph& graph = import.file.graph;
  const Uses& uses = import.uses.InMain();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Use use = uses.Of(graph.inputs[i].name);
    const Intake& intake = graph.inputs[i].intake;
    if (intake.is_computed || intake.form != Intake::Form::kTensor) continue;
    if (inputs[i].type() == DType::kFp32 && !use.IsWide() && !use.is_score)
      inputs[i] = Cast(inputs[i], import.floats);
  }
  inputs.insert(inputs.end(), state.begin(), state.end());
  return Scope(import).Run(graph, uses, inputs);
}

Values Scope::RunNested(const Node& node, const Graph& graph, const Values& arguments) const {
  Scope inner(*import_);
  inner.outer_ = this;
  inner.function_ = function_;
  inner.caller_ = caller_;
  inner.caller_scope_ = caller_scope_;
  inner.depth_ = depth_ + 1;
  if (arguments.size() != graph.inputs.size())
    Invalid("its graph takes {} inputs, not {}", graph.inputs.size(), arguments.size());
  return std::move(inner).Run(graph, import_->uses.Inside(node, *uses_, graph), arguments);
}

Values Scope::RunFunction(const Function& function, const Node& node, const Values& arguments) const {
  Scope inner(*import_);
  inner.function_ = &function;
  inner.caller_ = &node;
  inner.caller_scope_ = this;
  inner.depth_ = depth_ + 1;
  return std::move(inner).Run(function.body, import_->uses.Inside(node, *uses_, function.body), arguments);
}

Values Scope::Run(const Graph& graph, const Uses& uses, const Values& arguments) && {
  CheckNesting(depth_);
  uses_ = &uses;
  import_->builder.Spend(kWorkPerNode * (1 + std::ssize(graph.nodes)) +
                         kWorkPerName * std::ssize(graph.inputs) + kWorkPerName * std::ssize(graph.outputs) +
                         kWorkPerName * std::ssize(graph.initializers));
  return import_->scopes.emplace_back(std::move(*this)).Walk(graph, arguments);
}

const Attribute* Scope::Resolve(std::span<const Attribute> attributes, std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  import_->builder.Spend(found - attributes.begin());
  if (found == attributes.end()) return nullptr;
  if (found->reference.empty() || !caller_) return &*found;
  if (const Attribute* given = caller_scope_->Resolve(caller_->attributes, found->reference)) return given;
  return Scope(*import_).Resolve(function_->defaults, found->reference);
}

Value Scope::Find(const std::string& name) const {
  if (name.empty()) return {};
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  // Made on use, so that one of a type that TOSA lacks is blamed on a node.
  if (const auto found = initializers_.find(name); found != initializers_.end())
    return import_->builder.Known(*found->second);
  if (outer_) return outer_->Find(name);
  throw Lost{};
}

Values Scope::Lower(const Node& node) const {
  import_->builder.Spend(kWorkPerName * std::ssize(node.inputs) + kWorkPerName * std::ssize(node.outputs));
  Values inputs;
  for (const std::string& name : node.inputs) inputs.push_back(Find(name));
  if (const Function* function = import_->file.FunctionOf(node)) return RunFunction(*function, node, inputs);
  const Operator* row = node.row ? node.row : FindOperator(node.op);
  if (!row) throw Lost{};
  ShapeEnv* env = import_->builder.env();
  if (!env) return Lower(*row, node, std::move(inputs));
  // The device could take either branch, but then both would be imported, and both would narrow the class.
  if (depth_ == 0 && import_->may_cut &&
      import_->cutter.IsPickedByInput(node, [this](const std::string& name) { return Find(name); }))
    throw Deferral{{{ErrorCode::kUnsupported, "an input picks its branch"}}, ReadBack{node.inputs[0]}};
  env->SetCause(Describe(node));
  const auto lower = [this, row, &node](Values given) { return Lower(*row, node, std::move(given)); };
  Values results = lower(inputs);
  env->Unify();
  return import_->origins.Note(*row, lower, inputs, std::move(results));
}

Values Scope::Lower(const Operator& row, const Node& node, Values inputs) const {
  const Opsets& opsets =
      function_ && function_->opsets.contains(node.domain) ? function_->opsets : import_->file.opsets;
  if (!opsets.contains(node.domain)) Invalid("the model gives no opset for its domain");
  const int64_t opset = opsets.at(node.domain);
  // What changed in the oldest opsets was all said in attributes and further inputs.
  const bool is_timeless = node.attributes.empty() && inputs.size() == 1 && row.flow == Flow::kPointwise;
  if (node.domain.empty() && (opset > kNewestOpset || (opset < kOldestOpset && !is_timeless)))
    Unsupported("opset {} is not supported, only {} to {}", opset, kOldestOpset, kNewestOpset);
  const Use use = uses_->Of(node);
  const DType floats = import_->floats;
  import_->builder.SetContext({Describe(node), row.flow == Flow::kIndexed || use.is_index});
  return LowerKeepingNotes(
      row, {import_->builder, node, *this, opset, floats, floats != DType::kFp32, use, std::move(inputs)});
}

// Where the file declares what a refused node gives, the nodes after it can still be checked.
void Scope::StandIn(const Graph& graph, const Node& node) {
  for (const std::string& name : node.outputs) {
    const auto found = graph.values.find(name);
    if (found == graph.values.end() || !found->second.shape) continue;
    try {
      const DType type = TypeOf(found->second.element);
      // Integers may be sizes, and a stand-in for one would be blamed for depending on data.
      if (IsFloat(type)) values_[name] = import_->builder.StandIn(type, SizesOf(*found->second.shape));
    } catch (const Refusal&) {
      continue;
    }
  }
}

// Only the main graph is cut, so any other passes the deferral on to the node that runs it.
void Scope::Defer(const Graph& graph, const Node& node, Deferral deferral, std::vector<Error>& errors) {
  if (!std::exchange(deferral.names_node, true)) deferral.error = AtNode(node, deferral.error);
  const bool can_inline = node.op == "If" || node.op == "Scan" || node.row || import_->file.FunctionOf(node);
  if (std::holds_alternative<Inline>(deferral.need) && !can_inline) {
    errors.push_back(
        AtNode(node, {deferral.error.code, "no stage can end inside it, at " + deferral.error.message}));
  } else if (depth_ == 0 && !import_->may_cut) {
    errors.push_back(deferral.error);
    StandIn(graph, node);
  } else if (depth_ == 0) {
    import_->cutter.Defer(node, std::move(deferral));
  } else if (errors.empty()) {
    const auto* wanted = std::get_if<ReadBack>(&deferral.need);
    if (!wanted || !outer_ || !std::ranges::contains(graph.captures, wanted->name))
      deferral.need = Inline{&graph};
    throw std::move(deferral);
  }
}

Values Scope::Walk(const Graph& graph, const Values& arguments) {
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    values_[graph.inputs[i].name] = i < arguments.size() ? arguments[i] : Value();
  for (const Tensor& tensor : graph.initializers) initializers_[tensor.name] = &tensor;

  std::vector<Error> errors;
  bool is_whole = true;
  for (const Node& node : graph.nodes) {
    if (errors.size() >= kMaxRefusals) break;
    if (depth_ == 0 && import_->cutter.Waits(node)) continue;
    try {
      const Values results = Lower(node);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        if (i >= results.size()) Invalid("it has {} output(s), not {}", results.size(), node.outputs.size());
        values_[node.outputs[i]] = results[i];
      }
      continue;
    } catch (Deferral& deferral) {
      Defer(graph, node, std::move(deferral), errors);
      continue;
    } catch (const Refusal& refusal) {
      errors.push_back(AtNode(node, refusal.error));
    } catch (const Refusals& nested) {
      is_whole = false;
      errors.insert(errors.end(), nested.errors.begin(), nested.errors.end());
    } catch (const std::out_of_range&) {
      errors.push_back(
          AtNode(node, {ErrorCode::kInvalidArgument, "its inputs and attributes do not fit together"}));
    } catch (const Lost&) {
      std::set<const Graph*> seen;
      CollectUnknown(import_->file, node, seen, errors, depth_);
      is_whole = false;
    }
    StandIn(graph, node);
  }
  if (!errors.empty() || !is_whole) throw Refusals{std::move(errors)};
  Values outputs;
  if (depth_ == 0 && import_->cutter.cuts()) return outputs;
  for (const Declaration& output : graph.outputs) outputs.push_back(Find(output.name));
  return outputs;
}

std::vector<Error> RefuseUnknownOperators(const File& file) {
  std::set<const Graph*> seen;
  std::vector<Error> errors;
  CollectUnknown(file, file.graph, seen, errors, 0);
  return errors;
}

}  // namespace tosavk::onnx
