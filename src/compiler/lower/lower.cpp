#include "compiler/lower/lower.h"

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "compiler/failure.h"
#include "compiler/lower/checks.h"
#include "compiler/lower/loops.h"
#include "compiler/lower/operators.h"
#include "tosa/checks.h"
#include "tosa/operators.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using Nodes = std::vector<NodeId>;

// Kernels index in 32 bits.
constexpr int64_t kMaxElements = INT32_MAX;

constexpr const char* kOverflowMessage =
    "float16 overflow: a value inside the model is beyond 65504 in size. Convert the model to bfloat16 or "
    "float32 instead";

Result<Nodes> LowerCall(Builder& b, const Call& call, TwiddleCache& twiddles) {
  if (const std::optional<ScalarOp> op = ScalarOpOf(call.op)) return Nodes{LowerPointwise(b, call, *op)};
  switch (call.op) {
    case Op::kIdentity:
    case Op::kReshape: return Nodes{call.in[0].node};
    case Op::kCast: return Nodes{LowerCast(b, call)};
    case Op::kRescale: return Nodes{LowerRescale(b, call)};
    case Op::kTable: return Nodes{LowerTable(b, call)};
    case Op::kConcat: return Nodes{LowerConcat(b, call)};
    case Op::kPad: return Nodes{LowerPad(b, call)};
    case Op::kReverse:
    case Op::kSlice:
    case Op::kTile:
    case Op::kTranspose: return Nodes{LowerView(b, call)};
    case Op::kGather: return Nodes{LowerGather(b, call)};
    case Op::kScatter: return Nodes{LowerScatter(b, call)};
    case Op::kResize: return Nodes{LowerResize(b, call)};
    case Op::kReduceAll:
    case Op::kReduceAny:
    case Op::kReduceMax:
    case Op::kReduceMin:
    case Op::kReduceProduct:
    case Op::kReduceSum: return Nodes{LowerReduce(b, call)};
    case Op::kArgMax: return Nodes{LowerArgMax(b, call)};
    case Op::kMatMul: return Nodes{LowerMatMul(b, call)};
    case Op::kConv2d:
    case Op::kConv3d:
    case Op::kTransposeConv2d: return Nodes{LowerConvolution(b, call)};
    case Op::kDepthwiseConv2d: return Nodes{LowerDepthwise(b, call)};
    case Op::kAvgPool2d: return Nodes{LowerAveragePool(b, call)};
    case Op::kMaxPool2d: return Nodes{LowerMaxPool(b, call)};
    case Op::kFft2d:
    case Op::kRfft2d: return LowerFft(b, call, twiddles);
    default: return Fail(ErrorCode::kUnsupported, "{} is not supported", tosa::Info(call.op).name);
  }
}

// Walks the blocks of a graph. Control flow and variables become mutable buffers and predicates.
class GraphLowering {
 public:
  GraphLowering(const tosa::Graph& graph, const ProgramLimits& limits, bool overflow_fails, bool counts_loops)
      : graph_(graph),
        limits_(limits),
        b_({.storage = graph.storage, .overflow_fails = overflow_fails}),
        checks_(b_, graph),
        nodes_(graph.values.size()),
        iterations_left_(counts_loops ? std::min<uint64_t>(limits.max_loop_iterations, INT64_MAX) : 0) {}

  Result<Program> Run() && {
    const tosa::Block& entry = graph_.blocks[0];
    b_.Reserve(graph_.values.size());
    const std::vector<MutableBufferId> inputs = AddMutableBuffers(MutableBuffer::Role::kInput, entry.inputs);
    const std::vector<MutableBufferId> outputs =
        AddMutableBuffers(MutableBuffer::Role::kOutput, entry.outputs);
    for (size_t i = 0; i < outputs.size(); ++i) unstored_.emplace(entry.outputs[i], outputs[i]);
    b_.scope.phase = Phase::kReset;
    for (const tosa::Variable& variable : graph_.variables) {
      const int64_t count = Product(variable.shape).Pin();
      variables_.push_back(b_.AddMutableBuffer({MutableBuffer::Role::kVariable, variable.type, count}));
      b_.Store(variables_.back(), variable.initial.empty()
                                      ? b_.Repeat(b_.Literal(variable.type, 0), count)
                                      : b_.Constant(variable.type, count, variable.initial));
    }
    b_.scope.phase = Phase::kRun;
    if (b_.program().overflow_fails) b_.AddFailure(kOverflowMessage);
    LowerSymbolicConstants();
    TRY(LowerBlock(0, Load(inputs)));
    for (const tosa::ValueId output : entry.outputs) StoreIfOutput(output);
    return std::move(b_).Finish();
  }

 private:
  // They are computed in each run, so they must not fall under the predicate of their first reader.
  void LowerSymbolicConstants() {
    for (size_t id = 0; graph_.env && id < graph_.values.size(); ++id) {
      const tosa::Value& value = graph_.values[id];
      if (value.is_iota) nodes_[id] = b_.Iota(Product(value.shape));
      if (value.symbolic.empty() || value.type == DType::kShape) continue;
      Nodes elements;
      for (const Size& size : value.symbolic) elements.push_back(b_.Int(size));
      nodes_[id] = b_.Concat(std::move(elements), 1);
    }
  }

  NodeId NodeOf(tosa::ValueId id) {
    const tosa::Value& value = graph_.values[id];
    if (!nodes_[id]) nodes_[id] = b_.Constant(value.type, Product(value.shape), value.data);
    return *nodes_[id];
  }

  Nodes NodesOf(std::span<const tosa::ValueId> ids) {
    Nodes nodes;
    for (const tosa::ValueId id : ids) nodes.push_back(NodeOf(id));
    return nodes;
  }

  std::vector<MutableBufferId> AddMutableBuffers(MutableBuffer::Role role,
                                                 const std::vector<tosa::ValueId>& ids) {
    std::vector<MutableBufferId> mutable_buffers;
    for (const tosa::ValueId id : ids) {
      mutable_buffers.push_back(
          b_.AddMutableBuffer({role, graph_.values[id].type, Product(graph_.values[id].shape)}));
    }
    return mutable_buffers;
  }

  Nodes Load(const std::vector<MutableBufferId>& mutable_buffers) {
    Nodes nodes;
    for (const MutableBufferId buffer : mutable_buffers) nodes.push_back(b_.Load(buffer));
    return nodes;
  }

  void Store(const std::vector<MutableBufferId>& mutable_buffers, const Nodes& values) {
    b_.scope.origin = {};
    for (size_t i = 0; i < mutable_buffers.size(); ++i) b_.Store(mutable_buffers[i], values[i]);
  }

  // As soon as the value exists, so that the store can join the kernel that computes it.
  void StoreIfOutput(tosa::ValueId id) {
    while (const auto entry = unstored_.extract(id)) Store({entry.mapped()}, {NodeOf(id)});
  }

  // A flag that is set where `condition` equals `wanted` and the present predicate holds. Its own store
  // has no predicate, or a skipped branch would keep the flag of an earlier run.
  MutableBufferId AddPredicate(NodeId condition, bool wanted) {
    const MutableBufferId parent = std::exchange(b_.scope.predicate, kNoBuffer);
    const MutableBufferId flag = b_.program().FlagOf(parent);
    const NodeId open = flag == kNoBuffer ? b_.Int(1) : b_.Load(flag);
    const MutableBufferId predicate = b_.AddMutableBuffer({MutableBuffer::Role::kLocal, DType::kInt32, 1});
    const NodeId shut = b_.Int(0);
    b_.Store(
        predicate,
        b_.Map(ScalarOp::kSelect, DType::kInt32, {condition, wanted ? open : shut, wanted ? shut : open}),
        /*alone=*/true);
    b_.scope.predicate = parent;
    return predicate;
  }

  Result<Nodes> LowerIf(const tosa::Operator& op) {
    const Nodes inputs = NodesOf(op.inputs);
    const std::vector<MutableBufferId> results = AddMutableBuffers(MutableBuffer::Role::kLocal, op.outputs);
    for (const bool taken : {true, false}) {
      const MutableBufferId predicate = AddPredicate(inputs[0], taken);
      const MutableBufferId parent = std::exchange(b_.scope.predicate, predicate);
      Store(results, TRY(LowerBlock(taken ? op.attributes.then_block : op.attributes.else_block,
                                    std::span(inputs).subspan(1))));
      b_.scope.predicate = parent;
    }
    return Load(results);
  }

  std::optional<Size> ConstantOf(tosa::ValueId id) {
    const tosa::Value& value = graph_.values[id];
    if (value.type != DType::kInt32 || !Same(Product(value.shape), 1) || (!nodes_[id] && value.data.empty()))
      return std::nullopt;
    if (const auto* size = b_[NodeOf(id)].If<ir::SymbolicSize>()) return size->value;
    return b_.LiteralOf(NodeOf(id)).transform([&](NodeId literal) -> Size {
      return static_cast<int32_t>(b_[literal].As<ir::Literal>().bits);
    });
  }

  NodeId ValueIn(const Induction& induction, NodeId iteration) {
    const auto [first, step] = induction;
    const NodeId moved =
        step == 1 ? iteration : b_.Map(ScalarOp::kMul, DType::kInt32, {iteration, b_.Int(step)});
    return Same(first, 0) ? moved : b_.Map(ScalarOp::kAdd, DType::kInt32, {moved, b_.Int(first)});
  }

  // Only what changes has a buffer. In a counted loop, the induction variables follow from the iteration, and
  // the condition is never evaluated.
  Result<Nodes> LowerWhile(const tosa::Operator& op) {
    const LoopAnalysis loop(graph_, op, [&](tosa::ValueId id) { return ConstantOf(id); });
    std::optional<Size> count = loop.TripCount();
    if (count && (*count > iterations_left_ || !loop.IsInnermost())) count.reset();
    iterations_left_ -= count.value_or(0);
    Nodes values = NodesOf(op.inputs);
    if (count && *count <= 0) return values;

    std::map<size_t, Induction> inductions;
    std::map<size_t, MutableBufferId> carried;
    for (size_t i = 0; i < values.size(); ++i) {
      if (const std::optional<Induction> induction = count ? loop.InductionOf(i) : std::nullopt) {
        inductions[i] = *induction;
      } else if (!loop.IsInvariant(i)) {
        carried[i] = AddMutableBuffers(MutableBuffer::Role::kLocal, {op.outputs[i]})[0];
        Store({carried[i]}, {values[i]});
      }
    }
    const MutableBufferId parent = b_.scope.predicate;
    const MutableBufferId active =
        count ? b_.AddMutableBuffer({MutableBuffer::Role::kCountedLoop, DType::kInt32, 1, parent})
              : AddPredicate(b_.Literal(DType::kBool, 1), true);
    b_.scope.predicate = active;
    b_.Add({ir::Loop{count}});
    for (const auto& [i, buffer] : carried) values[i] = b_.Load(buffer);
    if (count) {
      const NodeId iteration = b_.Add({ir::Iteration{*count}, DType::kInt32, 1});
      for (const auto& [i, induction] : inductions) values[i] = ValueIn(induction, iteration);
    } else {
      const NodeId condition = TRY(LowerBlock(op.attributes.cond_block, values))[0];
      b_.Store(active, b_.Map(ScalarOp::kToInt, DType::kInt32, {condition}), /*alone=*/true);
    }
    const Nodes next = TRY(LowerBlock(op.attributes.body_block, values));
    for (const auto& [i, buffer] : carried) Store({buffer}, {next[i]});
    b_.Add({ir::EndLoop{active}});
    b_.scope.predicate = parent;

    for (const auto& [i, buffer] : carried) values[i] = b_.Load(buffer);
    for (const auto& [i, induction] : inductions)
      values[i] = b_.Int(induction.first + induction.step * count.value_or(0));
    return values;
  }

  Result<Nodes> LowerOperator(const tosa::Operator& op) {
    b_.scope.origin = tosa::Info(op.op).name;
    if (op.op == Op::kCondIf) return LowerIf(op);
    if (op.op == Op::kWhileLoop) return LowerWhile(op);
    if (op.op == Op::kVariableRead) return Load({variables_[op.attributes.variable]});
    if (op.op == Op::kVariableWrite) {
      Store({variables_[op.attributes.variable]}, NodesOf(op.inputs));
      return Nodes{};
    }
    const tosa::Value& result = graph_.values[op.outputs[0]];
    Call call{op.op, op.attributes, {}, result.type, result.shape};
    for (const tosa::ValueId id : op.inputs) {
      const tosa::Value& value = graph_.values[id];
      const bool sizes = value.type == DType::kShape;
      call.in.push_back(
          {sizes ? 0 : NodeOf(id), value.type, value.shape, sizes ? tosa::ShapeValues(value) : Sizes{}});
    }
    checks_.Add(op, call);
    if (checks_.OnlyChecks(call)) return Nodes{b_.Broadcast(call.in[0].node, call.in[0].shape, call.shape)};
    return LowerCall(b_, call, twiddles_);
  }

  Result<Nodes> LowerBlock(tosa::BlockId id, std::span<const NodeId> inputs) {
    const tosa::Block& block = graph_.blocks[id];
    for (size_t i = 0; i < inputs.size(); ++i) nodes_[block.inputs[i]] = inputs[i];
    for (const tosa::Operator& op : block.operators) {
      const Nodes results = TRY(LowerOperator(op));
      TRY(CheckEffort(b_.effort(), limits_));
      for (size_t i = 0; i < results.size(); ++i) {
        nodes_[op.outputs[i]] = results[i];
        StoreIfOutput(op.outputs[i]);
      }
    }
    return NodesOf(block.outputs);
  }

  const tosa::Graph& graph_;
  const ProgramLimits& limits_;
  Builder b_;
  Checks checks_;
  std::vector<std::optional<NodeId>> nodes_;
  std::vector<MutableBufferId> variables_;
  TwiddleCache twiddles_;
  std::multimap<tosa::ValueId, MutableBufferId> unstored_;  // The graph's outputs.
  Size iterations_left_;  // For counted loops. A longer loop is held to the limit as it runs.
};

Result<> CheckSize(const std::string& name, const Sizes& shape) {
  if (Product(shape) <= kMaxElements) return {};
  return Fail(ErrorCode::kResourceLimit, "tensor {} has more than {} elements", Quote(name), kMaxElements);
}

// Products are slow to plan, so those that alone pass a limit are refused before any is tiled.
Result<> CheckWork(const Program& program, const ProgramLimits& limits) {
  // Windows make views far larger than any tensor. This leaves later stages room to multiply sizes.
  constexpr int64_t kMostElements = int64_t{1} << 50;
  uint64_t work = 0;
  std::set<Contraction> shapes;
  for (const Node& node : program.nodes) {
    if (node.count > kMostElements)
      return Fail(ErrorCode::kResourceLimit, "an operator's windows hold more than {} elements",
                  kMostElements);
    TRY(Within(std::max<int64_t>(node.count.Least(), 0), limits.max_work, "estimated operations",
               "max_work"));
    const auto* c = node.If<Contraction>();
    if (!c) continue;
    work = SaturatingAdd<uint64_t>(work, std::max<int64_t>(Product({node.count, c->k, 2}).Least(), 0));
    shapes.insert(*c);
  }
  TRY(Within(work, limits.max_work, "estimated operations", "max_work"));
  return Within(shapes.size(), limits.max_kernels, "kernels", "max_kernels");
}

}  // namespace

Result<Program> Lower(const tosa::Graph& graph, const ProgramLimits& limits, bool counts_loops) {
  for (const tosa::Value& value : graph.values) TRY(CheckSize(value.name, value.shape));
  for (const tosa::Variable& variable : graph.variables) TRY(CheckSize(variable.name, variable.shape));
  const bool overflow_fails = TRY(tosa::OverflowIsError(graph));
  Program program = TRY(GraphLowering(graph, limits, overflow_fails, counts_loops).Run());
  TRY(CheckWork(program, limits));
  return program;
}

}  // namespace tosavk::compiler
