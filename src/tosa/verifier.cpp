#include "tosa/verifier.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "tosa/check.h"

namespace tosavk::tosa {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;

// The row of CONST or VARIABLE for a type, if it has one.
const TypeRow* RowFor(Op op, DType type) {
  const std::span<const TypeRow> rows = Info(op).rows;
  const auto row = std::ranges::find(rows, type, &TypeRow::in);
  return row == rows.end() ? nullptr : &*row;
}

bool Alike(const Value& a, const auto& b) { return a.type == b.type && a.shape == b.shape; }

// What is wrong with the `count` elements of a constant, if anything.
std::string FaultOfElements(const Value& value, const Size& count) {
  if (!value.data.empty() + !value.symbolic.empty() + value.is_iota > 1) return "it is two kinds of constant";
  if (!value.data.empty()) {
    const uint64_t bytes = StorageBytes(value.type, std::max<int64_t>(count.Pin(), 1));
    if (value.data.size() == bytes) return "";
    return Format("it needs {} bytes of data, but has {}", bytes, value.data.size());
  }
  if (!value.IsConstant()) return "";
  if (!value.is_iota && count != value.symbolic.size())
    return Format("it needs {} sizes, but has {}", count, value.symbolic.size());
  if (!value.is_iota && value.type == DType::kShape) return "";
  const auto fits = [](const Size& size) { return size >= INT32_MIN && size <= INT32_MAX; };
  const bool all_fit = value.is_iota ? fits(count - 1) : std::ranges::all_of(value.symbolic, fits);
  return value.type == DType::kInt32 && all_fit ? "" : "its elements must be int32";
}

class Verifier {
 public:
  Verifier(const Graph& graph, const Target& target)
      : graph_(graph), states_(graph.values.size()), entered_(graph.blocks.size()), findings_{target} {}

  Findings Run() && {
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      const Value& value = graph_.values[id];
      states_[id].defined = states_[id].visible = value.IsConstant();
      states_[id].flaw = !IsWellFormed(value, "tensor");
    }
    if (graph_.blocks.empty()) {
      findings_.Add(kInvalid, "the graph has no block");
      return std::move(findings_);
    }
    CheckBlock(0, 0);
    CheckDeclarations();
    return std::move(findings_);
  }

 private:
  struct State {
    bool defined = false, visible = false;
    bool flaw = false;  // Already reported, and not safe for a rule to look at.
  };

  // Whether the value is sound by itself.
  bool IsWellFormed(const Value& value, std::string_view what) {
    const auto flaw = [&](std::string_view cause, ErrorCode code = kInvalid) {
      findings_.Add(code, Format("{} {}: {}", what, Describe(value), cause));
      return false;
    };
    const bool is_sizes = value.type == DType::kShape;
    if (!is_sizes && RowFor(Op::kConst, value.type) == nullptr) return flaw("it has no element type");
    if (is_sizes && value.shape.size() != 1) return flaw("a list of sizes must have rank 1");
    if (const auto excess = findings_.Limit(std::ssize(value.shape), kMaxRank)) {
      flaw("its rank " + *excess, ErrorCode::kUnsupported);
      // Past level 8K alone it is still safe to look at, and its operators may be invalid too.
      if (std::ssize(value.shape) > kMaxRank.none) return false;
    }
    for (const Size& size : value.shape) {
      if (size < (is_sizes ? 0 : 1) || size > INT32_MAX) {
        return flaw("each dimension must be from 1 to 2^31 - 1; a dynamic one must be fixed at export");
      }
    }
    const Size count = Count(value.shape);
    const int64_t width = value.type == DType::kInt48 ? 6 : CeilDiv<int64_t>(StorageBits(value.type), 8);
    if (const auto excess = findings_.Limit(count * width, kMaxBytes))
      flaw("its size in bytes " + *excess, ErrorCode::kUnsupported);
    if (count > kMaxElements) return flaw("it has 2^56 elements or more", ErrorCode::kResourceLimit);
    const std::string fault = FaultOfElements(value, count);
    return fault.empty() || flaw(fault);
  }

  // After the operators, so that a missing extension is blamed on one of them where possible.
  void CheckDeclarations() {
    for (const Variable& variable : graph_.variables) {
      const Value value{variable.name, variable.type, variable.shape, variable.initial};
      if (!IsWellFormed(value, "variable")) continue;
      const TypeRow* row = RowFor(Op::kVariable, value.type);
      if (const auto lack =
              row != nullptr ? findings_.Need(row->needs) : "must have type int8, fp16 or fp32") {
        findings_.Add(kInvalid, Format("variable {} {}", Describe(value), *lack));
      }
    }
    for (const Value& value : graph_.values) {
      const TypeRow* row = RowFor(Op::kConst, value.type);
      if (const auto lack = findings_.Need(row != nullptr ? row->needs : 0)) {
        findings_.Add(kInvalid, Format("tensor {} {}", Describe(value), *lack));
      }
    }
    for (const std::vector<ValueId>* ids : {&graph_.blocks[0].inputs, &graph_.blocks[0].outputs}) {
      for (const ValueId id : *ids) {
        if (id < states_.size() && graph_.values[id].type == DType::kShape) {
          findings_.Add(ErrorCode::kUnsupported,
                        Format("{} is a shape, but only tensors can be inputs and outputs",
                               Describe(graph_.values[id])));
        }
      }
    }
    if (findings_.invalid.empty() && findings_.refused.empty() && std::ranges::count(entered_, false) > 0) {
      findings_.Add(kInvalid, "the graph has a block that no operator runs");
    }
  }

  // Each gives whether all of the values are safe to look at.
  bool Use(const std::vector<ValueId>& ids, std::string_view user) {
    return Each(ids, user,
                [&](State& state) { return state.visible ? nullptr : "is used before it is defined"; });
  }

  bool Define(const std::vector<ValueId>& ids, std::string_view user, std::vector<ValueId>& scope) {
    return Each(ids, user, [&](State& state) -> const char* {
      if (state.defined) return "is defined more than once";
      state.defined = state.visible = true;
      scope.push_back(static_cast<ValueId>(&state - states_.data()));
      return nullptr;
    });
  }

  bool Each(const std::vector<ValueId>& ids, std::string_view user, auto fault_of) {
    bool safe = true;
    for (const ValueId id : ids) {
      if (id >= states_.size()) {
        findings_.Add(kInvalid, Format("{}: value {} does not exist", user, id));
      } else if (const char* fault = fault_of(states_[id])) {
        findings_.Add(kInvalid, Format("{}: {} {}", user, Describe(graph_.values[id]), fault));
      }
      safe &= id < states_.size() && !states_[id].flaw;
    }
    return safe;
  }

  // Gives whether the block's inputs and outputs are safe to look at.
  bool CheckBlock(BlockId id, int64_t depth) {
    entered_[id] = true;
    const Block& block = graph_.blocks[id];
    const std::string title = "block " + Quote(block.name);
    std::vector<ValueId> scope;
    bool safe = Define(block.inputs, title, scope);
    for (const Operator& op : block.operators) {
      const OpInfo& info = Info(op.op);
      bool sound = Use(op.inputs, info.name);
      // Before the outputs are defined, so that the nested blocks cannot use them.
      if (info.kind == Kind::kControlFlow) sound &= CheckNested(op, depth + 1);
      sound &= Define(op.outputs, info.name, scope);
      if (sound && findings_.invalid.size() < kMaxErrors) CheckOperator(op);
    }
    safe &= Use(block.outputs, title);
    for (const ValueId value : scope) states_[value].visible = false;
    return safe;
  }

  bool CheckNested(const Operator& op, int64_t depth) {
    const OpInfo& info = Info(op.op);
    if (const auto excess = findings_.Limit(depth, kMaxNesting)) {
      findings_.Add(ErrorCode::kUnsupported, Format("{}: its depth of nesting {}", info.name, *excess));
      return false;
    }
    bool safe = true;
    for (const Field& field : info.fields) {
      const BlockId id = op.attributes.*std::get<BlockId Attributes::*>(field);
      const bool fresh = id < entered_.size() && !entered_[id];
      if (!fresh) findings_.Add(kInvalid, Format("{}: block {} is missing or run twice", info.name, id));
      safe &= fresh && CheckBlock(id, depth);
    }
    return safe;
  }

  void CheckOperator(const Operator& op) {
    OpCheck check(graph_, op, findings_);
    switch (Info(op.op).op) {
      case Op::kUnknown:
      case Op::kConst:
      case Op::kConstShape:
      case Op::kVariable: check.Invalid("it is not an operator that a block can run"); return;
      case Op::kCustom:
        CheckLists(check, op, op.inputs);
        return check.Report(ErrorCode::kUnsupported, Format("the custom operator {} is not supported",
                                                            Quote(op.attributes.custom_name)));
      case Op::kCondIf: return CheckIf(check, op);
      case Op::kWhileLoop: return CheckWhile(check, op);
      case Op::kVariableRead:
      case Op::kVariableWrite: return CheckAccess(check, op);
      default: break;
    }
    if (op.attributes.nan_mode != NanMode::kPropagate && op.attributes.nan_mode != NanMode::kIgnore) {
      check.Invalid("nan_mode must be PROPAGATE or IGNORE");
    }
    const std::optional<Shape> shape = check.Run();
    for (const ValueId id : op.outputs) {
      const Value& output = graph_.values[id];
      if (shape && output.shape != *shape) {
        check.Invalid("output {} must have shape {}", Describe(output), ShapeText(*shape));
      }
    }
  }

  void CheckAccess(OpCheck& check, const Operator& op) {
    check.Run();
    if (op.attributes.variable >= graph_.variables.size()) {
      check.Invalid("variable {} does not exist", op.attributes.variable);
      return;
    }
    const Variable& variable = graph_.variables[op.attributes.variable];
    for (const ValueId id : op.op == Op::kVariableRead ? op.outputs : op.inputs) {
      if (Alike(graph_.values[id], variable)) continue;
      check.Invalid("{} must have the type and shape of variable {}", Describe(graph_.values[id]),
                    Describe({variable.name, variable.type, variable.shape}));
    }
  }

  void CheckLists(OpCheck& check, const Operator& op, std::span<const ValueId> inputs) {
    check.Need(Info(op.op).rows[0].needs, "it");
    check.Limit(std::ssize(inputs), kMaxList, "the number of inputs");
    check.Limit(std::ssize(op.outputs), kMaxList, "the number of outputs");
    for (const std::span<const ValueId> ids : {inputs, std::span(op.outputs)}) {
      const auto sizes =
          std::ranges::find(ids, DType::kShape, [&](ValueId id) { return graph_.values[id].type; });
      if (sizes != ids.end()) check.Invalid("{} must be a tensor", Describe(graph_.values[*sizes]));
    }
  }

  void Match(OpCheck& check, std::span<const ValueId> ids, std::string_view what,
             std::span<const ValueId> models) {
    if (ids.size() != models.size()) {
      check.Invalid("there must be {} {}, not {}", models.size(), what, ids.size());
      return;
    }
    for (size_t i = 0; i < ids.size(); ++i) {
      const Value &value = graph_.values[ids[i]], &model = graph_.values[models[i]];
      if (Alike(value, model)) continue;
      check.Invalid("among the {}, {} must have the type and shape of {}", what, Describe(value),
                    Describe(model));
    }
  }

  void CheckCondition(OpCheck& check, ValueId id) {
    const Value& value = graph_.values[id];
    if (value.type != DType::kBool || Count(value.shape) != 1) {
      check.Invalid("the condition {} must be a single bool", Describe(value));
    }
  }

  void CheckIf(OpCheck& check, const Operator& op) {
    if (op.inputs.empty()) {
      check.Invalid("it has no condition");
      return;
    }
    const auto inputs = std::span(op.inputs).subspan(1);
    const Block &yes = graph_.blocks[op.attributes.then_block], &no = graph_.blocks[op.attributes.else_block];
    CheckLists(check, op, inputs);
    CheckCondition(check, op.inputs[0]);
    Match(check, yes.inputs, "inputs of then_graph", inputs);
    Match(check, no.inputs, "inputs of else_graph", inputs);
    Match(check, yes.outputs, "outputs of then_graph", op.outputs);
    Match(check, no.outputs, "outputs of else_graph", op.outputs);
  }

  void CheckWhile(OpCheck& check, const Operator& op) {
    const Block &cond = graph_.blocks[op.attributes.cond_block],
                &body = graph_.blocks[op.attributes.body_block];
    CheckLists(check, op, op.inputs);
    Match(check, op.outputs, "outputs", op.inputs);
    Match(check, cond.inputs, "inputs of cond_graph", op.inputs);
    Match(check, body.inputs, "inputs of body_graph", op.inputs);
    Match(check, body.outputs, "outputs of body_graph", op.inputs);
    if (cond.outputs.size() == 1) {
      CheckCondition(check, cond.outputs[0]);
    } else {
      check.Invalid("cond_graph must have one output, not {}", cond.outputs.size());
    }
  }

  const Graph& graph_;
  std::vector<State> states_;  // By ValueId.
  std::vector<bool> entered_;  // By BlockId.
  Findings findings_;
};

}  // namespace

std::vector<Error> Verify(const Graph& graph, const Target& target) {
  Findings findings = Verifier(graph, target).Run();
  std::vector<Error> errors = std::move(findings.invalid);
  for (Error& error : findings.refused) {
    if (errors.size() < kMaxErrors) errors.push_back(std::move(error));
  }
  return errors;
}

Result<Shape> InferShape(const Graph& graph, const Operator& op) {
  Findings findings;
  std::optional<Shape> shape = OpCheck(graph, op, findings).Run();
  if (!findings.invalid.empty()) return std::unexpected(std::move(findings.invalid[0]));
  if (!findings.refused.empty()) return std::unexpected(std::move(findings.refused[0]));
  if (!shape) return Fail(kInvalid, "{}: the shape of its output is unknown", Info(op.op).name);
  return *std::move(shape);
}

Target InferTarget(const Graph& graph) {
  Target least = Verifier(graph, Target{}).Run().least;
  least.features |= ProfilesOf(least.features);
  if ((least.features & kAllProfiles) == 0) least.features |= kProInt;
  return least;
}

}  // namespace tosavk::tosa
