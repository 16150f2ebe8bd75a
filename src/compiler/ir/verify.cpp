#include "compiler/ir/verify.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "compiler/failure.h"
#include "compiler/ir/attention.h"

namespace tosavk::compiler {
namespace {

// Says whether a node's operands and result suit its kind.
class KindCheck {
 public:
  KindCheck(const Program& program, const Node& node) : program_(program), node_(node) {}

  bool operator()(const ir::Constant& constant) const {
    return Takes(0) && constant.data.size() == node_.Bytes();
  }
  bool operator()(const ir::Literal&) const { return Takes(0) && node_.count == 1; }
  bool operator()(const ir::SymbolicSize&) const { return Takes(0) && node_.count == 1; }
  bool operator()(const ir::Iota&) const { return Takes(0) && node_.type == DType::kInt32; }
  bool operator()(const ir::Load& load) const { return Takes(0) && Holds(load.buffer, node_.count); }
  bool operator()(const ir::Copy&) const { return Takes(1) && Has(0, node_.type, node_.count); }
  bool operator()(const ir::Loop& loop) const {
    return Takes(0) && (loop.count ? *loop.count > 0 : loop.swaps.empty());
  }
  bool operator()(const ir::Iteration&) const {
    return Takes(0) && node_.type == DType::kInt32 && node_.count == 1;
  }
  bool operator()(const ir::EndLoop& end) const {
    return Takes(0) && end.buffer < program_.mutable_buffers.size();
  }

  bool operator()(const ir::Store& store) const {
    if (const std::optional<Domain>& rows = store.rows) {
      return Takes(2) && Has(0, node_.type, node_.count) &&
             Has(1, DType::kInt32, node_.count / rows->inner) &&
             node_.count % (rows->outer * rows->inner) == 0 && Holds(store.buffer, rows->Count()) &&
             program_.mutable_buffers[store.buffer].role == MutableBuffer::Role::kLocal;
    }
    return Takes(1) && Has(0, node_.type, node_.count) && Holds(store.buffer, node_.count) &&
           program_.mutable_buffers[store.buffer].role != MutableBuffer::Role::kInput;
  }

  bool operator()(const ir::Check& check) const {
    return Takes(1) && Has(0, DType::kBool, node_.count) && check.buffer == program_.status &&
           check.number < program_.failures.size();
  }

  bool operator()(const ir::Map& map) const {
    return Takes(Info(map.op).arity) && All([&](const Node& x) { return x.count == node_.count; });
  }

  bool operator()(const ir::View& view) const {
    return Takes(1) && In(0).type == node_.type && view.Count() == node_.count && view.offset >= 0 &&
           view.offset + view.Span() <= In(0).count;
  }

  bool operator()(const ir::Pad& pad) const {
    Sizes before, after;
    for (const PadAxis& axis : pad.axes) {
      if (axis.before < 0 || axis.after < 0) return false;
      before.push_back(axis.size);
      after.push_back(axis.Padded());
    }
    return Takes(2) && Has(0, node_.type, Product(before)) && Has(1, node_.type, 1) &&
           node_.count == Product(after);
  }

  bool operator()(const ir::Concat& concat) const {
    return Joins() && All([&](const Node& x) { return x.count % concat.rows == 0; });
  }

  bool operator()(const ir::Stack&) const {
    return Joins() && All([&](const Node& x) {
             return x.Is<ir::Copy>() && x.As<ir::Copy>().stacked && x.phase == node_.phase &&
                    x.count * StorageBits(x.type) % (8 * kTensorAlignment) == 0;
           });
  }

  bool operator()(const ir::Gather& gather) const {
    return Takes(2) && LooksUp(gather.domain) && node_.count == In(1).count * gather.domain.inner;
  }

  bool operator()(const ir::Scatter& scatter) const {
    return Takes(3) && LooksUp(scatter.domain) && node_.count == In(0).count &&
           Has(2, node_.type, In(1).count * scatter.domain.inner) &&
           (scatter.buffer == kNoBuffer || (In(0).Is<ir::Load>() && In(0).buffer() == scatter.buffer));
  }

  bool operator()(const ir::Reduction& reduction) const {
    const Domain& domain = reduction.domain;
    return (Takes(1) || (Takes(2) && reduction.combiner == Combiner::kSum)) &&
           node_.count == domain.outer * domain.inner && All([&](const Node& x) {
             return x.count == domain.Count() && IsFloat(x.type) == IsFloat(node_.type);
           });
  }

  bool operator()(const ir::Contraction& c) const {
    return Multiplies(c) && node_.type == (c.splits == 1 ? c.result : AccumulatorOf(c.result)) &&
           c.batch % c.splits == 0 && (c.interleaved != 0) == (c.tiling && c.tiling->IsPacked());
  }

  bool operator()(const ir::Scores& scores) const { return Multiplies(scores.shape); }

  bool operator()(const ir::Attend& attend) const {
    const Contraction& c = attend.shape;
    const Size bands = c.batch * CeilDiv(c.m, kQueriesInBand);
    const size_t others = HasLimits(node_) ? 4 : 2;
    if (!Takes(others + HasSinks(node_)) ||
        (HasLimits(node_) && !(Has(2, DType::kInt32, bands) && Has(3, DType::kInt32, bands))) ||
        (HasSinks(node_) && !Has(others, DType::kFp32, c.batch * c.m)))
      return false;
    const Contraction result = ResultOf(attend);
    return In(0).count == Product({c.batch, c.m, c.k}) && Has(1, c.operand, Product({c.batch, c.n, c.k})) &&
           node_.type == result.result && node_.count == Product({result.batch, result.m, result.n});
  }

 private:
  const Node& In(size_t i) const { return program_[node_.operands[i]]; }
  bool Takes(size_t operands) const { return node_.operands.size() == operands; }
  bool Has(size_t i, DType type, const Size& count) const {
    return In(i).type == type && In(i).count == count;
  }
  bool All(const auto& holds) const {
    return std::ranges::all_of(node_.operands, [&](NodeId id) { return holds(program_[id]); });
  }

  bool Multiplies(const Contraction& c) const {
    return Takes(2) && Has(0, c.operand, Product({c.batch, c.m, c.k})) &&
           In(1).count == Product({c.batch, c.StoredN(), c.StoredK()}) &&
           node_.count == Product({c.batch, c.m, c.n});
  }

  bool Holds(MutableBufferId buffer, const Size& count) const {
    return buffer < program_.mutable_buffers.size() && program_.mutable_buffers[buffer].type == node_.type &&
           program_.mutable_buffers[buffer].count == count;
  }

  bool Joins() const {
    Size count = 0;
    for (const NodeId id : node_.operands) count += program_[id].count;
    return count == node_.count && All([&](const Node& x) { return x.type == node_.type; });
  }

  bool LooksUp(const Domain& domain) const {
    return Has(0, node_.type, domain.Count()) && In(1).type == DType::kInt32 &&
           In(1).count % domain.outer == 0;
  }

  const Program& program_;
  const Node& node_;
};

}  // namespace

Result<> Verify(const Program& program) {
  int64_t open_loops = 0;
  std::vector<bool> read(program.nodes.size());
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program[id];
    for (const NodeId operand : node.operands) {
      if (operand >= id) return Bug("%{} reads %{} before it is defined", id, operand);
      const Node& source = program[operand];
      if (!source.IsStatic() && source.phase != node.phase)
        return Bug("%{} reads %{} from another phase", id, operand);
      if (source.Is<ir::Copy>() && source.As<ir::Copy>().stacked && (read[operand] || !node.Is<ir::Stack>()))
        return Bug("%{} does not belong to one stack", operand);
      read[operand] = true;
    }
    if (!std::visit(KindCheck(program, node), node.op)) return Bug("%{} does not suit its operands", id);
    if (node.IsStatic() && !node.varies && !node.count.IsFixed())
      return Bug("the constant %{} has a symbolic size", id);
    if (node.rematerialized && !node.IsStatic() && !node.Is<ir::Gather>())
      return Bug("%{} is rematerialized, but no constant", id);
    if (node.predicate != kNoBuffer && node.predicate >= program.mutable_buffers.size())
      return Bug("%{} has no such predicate", id);
    open_loops += node.Is<ir::Loop>() ? 1 : node.Is<ir::EndLoop>() ? -1 : 0;
    if (open_loops < 0) return Bug("%{} ends no loop", id);
  }
  if (open_loops != 0) return Bug("a loop does not end");
  return {};
}

Result<> Verify(const Program& program, const std::vector<Group>& groups) {
  std::vector<bool> stored(program.nodes.size()), computed(program.nodes.size());
  for (const Group& group : groups) {
    if (group.HasKernel() && group.inputs.size() + group.outputs.size() > kMaxTensors)
      return Bug("the group of %{} has too many tensors", group.first);
    for (const NodeId id : group.inputs) {
      if (!stored[id] && !program[id].Is<ir::Constant, ir::Load>())
        return Bug("the group of %{} reads %{} before it is stored", group.first, id);
    }
    for (const NodeId id : group.nodes) {
      const Node& node = program[id];
      if (computed[id] && (node.reduction() || node.product())) return Bug("%{} is computed twice", id);
      computed[id] = true;
      for (const NodeId operand : node.operands) {
        if (group.Computes(operand) == group.Reads(operand))
          return Bug("the group of %{} has no one source of %{}", group.first, operand);
      }
    }
    for (const NodeId id : group.outputs) {
      if (program[id].Is<ir::Scores>()) return Bug("the scores %{} are stored", id);
      if (program[id].varies) return Bug("%{} is stored at load, but varies", id);
      if (!group.Computes(id) || stored[id]) return Bug("%{} is not stored once, by its own group", id);
      stored[id] = true;
    }
  }
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    if (program[id].WritesBuffer() && !stored[id]) return Bug("no group has the store %{}", id);
  }
  return {};
}

}  // namespace tosavk::compiler
