#include "compiler/cost/workload.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/ir/attention.h"

namespace tosavk::compiler {
namespace {

constexpr uint32_t kVectorBits = 128;
constexpr int64_t kMostVectorElements = 16;
// The elements that one invocation can hold of a patch, in a kernel that only moves them and in any other.
constexpr int64_t kMostMoved = 64, kMostComputed = 32;
constexpr size_t kMostNodesThatOnlyMove = 4, kMostNodesForWideVectors = 128;
constexpr int64_t kMostWindows = 8;

double Real(const Size& size) { return static_cast<double>(size.Typical()); }

// Near the typical value, but a multiple of no higher power of two than the size always is. So a vector that
// suits it suits the whole class.
int64_t TypicalUnaligned(const Size& size) {
  if (size.IsFixed()) return size.Pin();
  const int64_t alignment = size.Alignment(), multiple = std::max<int64_t>(size.Typical() / alignment, 3);
  return SaturatingMul(multiple - (multiple % 2 == 0 ? 1 : 0), alignment);
}

// Counts the work behind some of a group's nodes, by passing the demand for each down to its operands.
class WorkCounter {
 public:
  WorkCounter(const Program& program, const Group& group)
      : program_(program), group_(group), demands_(group.nodes.size() + group.inputs.size()) {}

  WorkCounter& Want(NodeId id, double elements) {
    Ask(id, {elements, elements}, /*in_place=*/true);
    return *this;
  }

  // It stops at products.
  Work Count() {
    Work work;
    for (size_t i = group_.nodes.size(); i-- > 0;) {
      const Node& node = program_[group_.nodes[i]];
      Elements wanted = demands_[i].Total();
      if (wanted.evaluated == 0 || node.product()) continue;
      // Invocations share the result of a reduction, however often they use it.
      if (node.Is<ir::Reduce>()) wanted.evaluated = wanted.moved = Real(node.count);
      work.instructions += wanted.evaluated * Instructions(node);
      const View* view = node.If<View>();
      if (view && !view->axes.empty() && view->axes.back().IsStrided()) work.scattered += wanted.evaluated;
      if (node.Is<ir::SerialReduce>() && !HasWholeVectors(program_[node.operands[0]]))
        work.scattered += wanted.evaluated * Real(node.reduction()->domain.length);
      if (view) work.axes += wanted.evaluated * static_cast<double>(view->axes.size());
      if (const auto* pad = node.If<ir::Pad>())
        work.axes += wanted.evaluated * static_cast<double>(pad->axes.size());
      for (const NodeId operand : node.operands) PassOn(node, operand, wanted);
    }
    for (size_t i = 0; i < group_.inputs.size(); ++i) {
      const Elements wanted = demands_[group_.nodes.size() + i].Total();
      work.loads += wanted.evaluated;
      work.bytes += wanted.moved * StorageBits(program_[group_.inputs[i]].type) / 8;
    }
    return work;
  }

 private:
  struct Elements {
    double evaluated = 0, moved = 0;
  };
  // Readers that ask for the same element at the same time share it.
  struct Demand {
    Elements in_place, elsewhere;
    Elements Total() const {
      return {in_place.evaluated + elsewhere.evaluated, in_place.moved + elsewhere.moved};
    }
  };

  static bool HasWholeVectors(const Node& windows) {
    const View* view = windows.If<View>();
    return !view || std::ranges::all_of(view->axes, [&](const View::Axis& axis) {
      return Divides(kVectorBits,
                     (Same(axis.stride, 1) ? axis.size : axis.stride) * StorageBits(windows.type));
    });
  }

  static double Instructions(const Node& node) {
    if (const auto* map = node.If<ir::Map>()) return Info(map->op).instructions;
    if (const ir::Reduction* reduction = node.reduction()) {
      const ScalarOp step = Selects(reduction->combiner) ? ScalarOp::kMaximum : ScalarOp::kAdd;
      return Real(reduction->domain.length) * Info(step).instructions;
    }
    return node.Is<ir::Concat, ir::Gather>() ? static_cast<double>(node.operands.size()) : 0;
  }

  void PassOn(const Node& node, NodeId operand, Elements wanted) {
    const double share = Real(program_[operand].count) / Real(node.count);
    if (const View* view = node.If<View>()) {
      const bool repeats = !view->axes.empty() && view->axes.back().Repeats();
      if (repeats)
        wanted.evaluated /=
            static_cast<double>(std::min(view->axes.back().size.Typical(), kMostVectorElements));
      wanted.moved *= Real(view->Distinct().Count()) / Real(node.count);
    } else if (node.Is<ir::Concat>()) {
      wanted.moved *= share;
    } else if (node.reduction() || (operand != node.operands[0] && !node.Is<ir::Map>())) {
      wanted = {wanted.evaluated * share, wanted.moved * share};
    }
    const bool looks_up =
        node.Is<ir::Gather>() && operand != node.operands[0] && Same(node.As<ir::Gather>().domain.inner, 1);
    Ask(operand, wanted, looks_up || node.Is<ir::Map, ir::Copy, ir::Store, ir::Check, ir::Reduce>());
  }

  void Ask(NodeId id, Elements wanted, bool in_place) {
    const std::vector<NodeId>& ids = group_.Computes(id) ? group_.nodes : group_.inputs;
    const size_t first = &ids == &group_.nodes ? 0 : group_.nodes.size();
    Demand& demand = demands_[first + (std::ranges::lower_bound(ids, id) - ids.begin())];
    if (in_place) {
      demand.in_place = {std::max(demand.in_place.evaluated, wanted.evaluated),
                         std::max(demand.in_place.moved, wanted.moved)};
    } else {
      demand.elsewhere.evaluated += wanted.evaluated;
      demand.elsewhere.moved += wanted.moved;
    }
  }

  const Program& program_;
  const Group& group_;
  std::vector<Demand> demands_;  // Of the nodes, then of the inputs.
};

// For each element of `id`.
Work WorkBehind(const Program& program, const Group& group, NodeId id) {
  return WorkCounter(program, group).Want(id, 1).Count();
}

// The elements that lie together at the end of a node's index, or zero if it imposes no limit.
Size InnermostRun(const Program& program, const Node& node) {
  if (const View* view = node.If<View>()) return view->axes.size() > 1 ? view->axes.back().size : 0;
  if (const auto* pad = node.If<ir::Pad>()) return pad->axes.size() > 1 ? pad->axes.back().Padded() : 0;
  if (const auto* concat = node.If<ir::Concat>()) {
    // Operands of single elements, as the halves of bytes are, still lie together in a vector of several
    // rows.
    const Size run = node.count / concat->rows;
    const bool interleaves = Same(run, std::ssize(node.operands)) && kMostVectorElements % run == 0;
    return !Same(concat->rows, 1) && !interleaves ? run : 0;
  }
  if (!node.Is<ir::Gather, ir::SerialReduce>()) return 0;
  const Size inner =
      (node.Is<ir::SerialReduce>() ? node.reduction()->domain : node.As<ir::Gather>().domain).inner;
  return !Same(inner, 1) && !Same(inner, program[node.operands[0]].count) ? inner : 0;
}

// Whether the node is the positions of a gather of whole rows, so that a vector reads only one of its
// elements.
bool PicksRows(const Program& program, const Group& group, NodeId id) {
  return std::ranges::any_of(group.nodes, [&](NodeId reader) {
    const auto* gather = program[reader].If<ir::Gather>();
    return gather && program[reader].operands[1] == id && !Same(gather->domain.inner, 1);
  });
}

// Whether the node is a pad to rows so short that a vector holds several, as of an image's channels, or its
// operand.
bool FillsShortRows(const Program& program, const Group& group, NodeId id) {
  return std::ranges::any_of(group.nodes, [&](NodeId reader) {
    const auto* pad = program[reader].If<ir::Pad>();
    return pad && (reader == id || program[reader].operands[0] == id) && pad->axes.size() > 1 &&
           (Same(pad->axes.back().Padded(), 2) || Same(pad->axes.back().Padded(), 4));
  });
}

// A vector is 16 bytes of the narrowest tensor that is moved in bulk, or less to stay within one run of
// each view. `count` is the size of that bulk.
Stream StreamOf(const Program& program, const Group& group, int64_t count) {
  constexpr int64_t kBulkShare = 4;
  Stream stream;
  WorkCounter counter(program, group);
  uint32_t bits = 32;
  for (const NodeId id : group.outputs) {
    counter.Want(id, Real(program[id].count));
    stream.bytes += Real(program[id].Bytes());
    bits = std::min(bits, StorageBits(program[id].type));
  }
  stream.work = counter.Count();
  // Stores of less than a word are slow, or need atomics.
  stream.narrowest = 32 / bits;
  double read = 0;
  for (const NodeId id : group.inputs) {
    read += Real(program[id].Bytes());
    if (program[id].count.Typical() >= count / kBulkShare)
      bits = std::min(bits, StorageBits(program[id].type));
  }
  // A slice or a gather reads only a part.
  stream.bytes += std::min(read, stream.work.bytes);
  stream.widest = std::min<int64_t>(kVectorBits / bits, kMostVectorElements);
  for (const NodeId id : group.nodes) {
    const Node& node = program[id];
    const Size run = InnermostRun(program, node);
    if ((run.IsFixed() || !PicksRows(program, group, id)) && !FillsShortRows(program, group, id))
      stream.widest = std::gcd(stream.widest, run.Alignment());
    if (!node.Is<ir::SerialReduce>()) continue;
    const int64_t length = node.reduction()->domain.length.Pin();
    stream.serial_iterations = std::max(stream.serial_iterations, length / TermsPerIteration(length));
  }
  stream.widest = std::max(stream.widest, stream.narrowest);
  return stream;
}

BasicPatchAxis<Size> TransposedAxis(const Program& program, const Group& group, const Size& count) {
  for (const NodeId id : group.nodes) {
    const Node& node = program[id];
    const View* view = node.If<View>();
    if (!view || !Same(node.count, count) || view->axes.empty() || !view->axes.back().IsStrided()) continue;
    Size stride = view->Count();
    for (const View::Axis& axis : view->axes) {
      stride /= axis.size;
      if (!Same(axis.stride, 1)) continue;
      return {PatchGain::kTranspose, axis.size, stride, kVectorBits / StorageBits(node.type),
              group.nodes.size() > kMostNodesThatOnlyMove ? kMostComputed : kMostMoved};
    }
  }
  return {};
}

BasicPatchAxis<Size> WindowAxis(const Program& program, const Group& group, const Size& count) {
  for (auto id = group.nodes.rbegin(); id != group.nodes.rend(); ++id) {
    const Node& reduction = program[*id];
    if (!reduction.Is<ir::SerialReduce>() || !group.Computes(reduction.operands[0])) continue;
    const View* view = program[reduction.operands[0]].If<View>();
    if (!view || view->axes.size() < 2 || !Same(reduction.count, count)) break;
    const Size size = view->axes[view->axes.size() - 2].size, stride = view->axes.back().size;
    if (!Divides(size * stride, count)) break;
    const auto taps = std::span(view->axes).first(view->axes.size() - 2);
    const bool is_dense = std::ranges::any_of(
        taps, [&](const View::Axis& tap) { return Same(tap.stride, view->axes[taps.size()].stride); });
    const int64_t most_rows =
        size.IsFixed() ? kMostWindows : std::clamp<int64_t>(size.Least(), 1, kMostWindows);
    return {PatchGain::kWindow, size, stride, most_rows, kMostComputed, is_dense, !size.IsFixed()};
  }
  return {};
}

PointwiseWorkload PointwiseWorkloadOf(const Program& program, const Group& group) {
  const int64_t count = program[group.outputs[0]].count.Typical();
  const auto [gain, size, stride, most_rows, most_elements, is_dense, overlaps] = PatchAxisOf(program, group);
  Stream stream = StreamOf(program, group, count);
  // A long formula does not wait for memory, and wide vectors would only multiply its source and registers.
  if (stream.serial_iterations == 0 && group.nodes.size() > kMostNodesForWideVectors)
    stream.widest = std::min<int64_t>(stream.widest, std::max<int64_t>(stream.narrowest, kVectorBits / 32));
  return {
      stream,
      count,
      {gain, TypicalUnaligned(size), TypicalUnaligned(stride), most_rows, most_elements, is_dense, overlaps}};
}

RowWorkload RowWorkloadOf(const Program& program, const Group& group, bool may_split) {
  const Domain& domain = group.domain;
  const Size count = domain.Count();
  const int64_t rounds = std::ssize(ReductionRounds(program, group));
  const bool stores =
      std::ranges::any_of(group.outputs, [&](NodeId id) { return Same(program[id].count, count); });
  const int64_t passes = rounds + (stores ? 1 : 0);
  return {StreamOf(program, group, count.Typical()),
          {domain.outer.Typical(), TypicalUnaligned(domain.length), TypicalUnaligned(domain.inner)},
          rounds,
          passes,
          may_split && passes == 1};
}

MatVecWorkload MatVecWorkloadOf(const Program& program, const Group& group) {
  const Node& product = program[group.first];
  const Patch& patch = group.patch;
  const int64_t rows = group.domain.outer.Pin(), length = group.domain.length.Pin();
  const Work matrix = WorkBehind(program, group, product.operands[1]);
  WorkCounter vector(program, group);
  vector.Want(product.operands[0], Real(length));
  for (const NodeId id : group.nodes) {
    if (id != group.first && program[id].Is<ir::Reduce>()) vector.Want(id, 1);
  }
  // A run is 16 bytes of the matrix, or of its codes. Those that are unpacked lie two to a byte.
  int64_t widest = kVectorBits / StorageBits(program[product.operands[1]].type);
  for (const NodeId id : group.nodes) {
    const Node& node = program[id];
    if (!node.rematerialized) continue;
    const auto is_byte = [&](NodeId x) { return program[x].type == DType::kInt8; };
    if (std::ranges::any_of(node.operands, is_byte))
      widest = std::max(widest, kMostVectorElements * (node.Is<ir::Concat>() ? 2 : 1));
  }
  int64_t most_patches = patch.stride > 1 ? patch.stride : rows / patch.rows;
  for (const Patch::Output& output : patch.outputs)
    most_patches = std::gcd(most_patches, std::gcd(output.first, output.patches));
  return {rows,       length,        std::gcd(widest, length),
          patch.rows, most_patches,  std::ssize(ReductionRounds(program, group)),
          matrix,     vector.Count()};
}

// The dimensions in a product are seldom all large or all small together, so their spreads add in quadrature.
Spread SpreadOf(const Contraction& c) {
  const auto of = [](const Size& size) {
    return std::exp2(std::sqrt(std::log2(std::max(static_cast<double>(LongestOf(size)) / Real(size), 1.0))));
  };
  return {of(c.batch), of(c.m), of(c.n)};
}

// A split would add a dispatch to each step, and the gates give it columns enough. No device must split a sum
// this short.
bool IsRecurrentStep(const Program& program, const Node& product) {
  constexpr int64_t kLongestSum = 2048;
  const auto& c = product.As<Contraction>();
  return program.IsCountedLoop(product.predicate) && c.k.Most() <= std::min(kLongestSum, c.n.Least());
}

ProductWorkload ProductWorkloadOf(const Program& program, const Group& group, bool may_split) {
  const Node& product = program[group.first];
  WorkCounter epilogue(program, group);
  for (const NodeId id : group.outputs) epilogue.Want(id, 1);
  return {Whole(product.As<Contraction>()),
          WorkBehind(program, group, product.operands[0]),
          WorkBehind(program, group, product.operands[1]),
          epilogue.Count(),
          may_split && !IsRecurrentStep(program, product),
          SpreadOf(product.As<Contraction>())};
}

AttentionWorkload AttentionWorkloadOf(const Program& program, const Group& group, bool may_split) {
  const Node &attend = program[group.first], &scores = program[ScoresOf(program, group)];
  return {
      TypicalScores(*scores.product()),
      Typical(*attend.product()),
      WorkBehind(program, group, scores.operands[1]),
      WorkBehind(program, group, attend.operands[1]),
      WorkBehind(program, group, attend.operands[0]),
      HasLimits(attend) && (program[attend.operands[2]].IsStatic() || program[attend.operands[2]].from_sizes),
      may_split,
      SpreadOf(*scores.product())};
}

}  // namespace

BasicPatchAxis<Size> PatchAxisOf(const Program& program, const Group& group) {
  const bool has_windows =
      std::ranges::any_of(group.nodes, [&](NodeId id) { return program[id].Is<ir::SerialReduce>(); });
  return (has_windows ? WindowAxis : TransposedAxis)(program, group, program[group.outputs[0]].count);
}

FixedContraction Typical(const Contraction& c) {
  const auto& [batch, m, n, k, operand, result, a_transposed, b_transposed, splits, narrowed, packable,
               has_one_order, tiling, interleaved] = c;
  return {batch.Typical(), m.Typical(), n.Typical(), LongestOf(k), operand,       result, a_transposed,
          b_transposed,    splits,      narrowed,    packable,     has_one_order, tiling, interleaved};
}

FixedContraction TypicalScores(const Contraction& c) {
  FixedContraction typical = Typical(c);
  typical.n = LongestOf(c.n);
  return typical;
}

FixedContraction Whole(const Contraction& part) {
  FixedContraction whole = Typical(part);
  whole.batch = std::max<int64_t>(whole.batch / part.splits, 1);
  whole.k *= part.splits;
  return whole;
}

Workload WorkloadOf(const Program& program, const Group& group, bool may_split) {
  switch (group.family) {
    case Group::Family::kRow: return RowWorkloadOf(program, group, may_split);
    case Group::Family::kMatVec: return MatVecWorkloadOf(program, group);
    case Group::Family::kProduct: return ProductWorkloadOf(program, group, may_split);
    case Group::Family::kAttention: return AttentionWorkloadOf(program, group, may_split);
    default: return PointwiseWorkloadOf(program, group);
  }
}

}  // namespace tosavk::compiler
