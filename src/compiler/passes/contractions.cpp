#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <tuple>

#include "base/arithmetic.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"

namespace tosavk::compiler {
namespace {

// How far back from an operand a chain of dequantizing steps is followed.
constexpr int kMaxDepth = 4;

// Where an element of `id` lies in the stored tensor behind its views, unless it is padding.
std::optional<int64_t> Trace(const Builder& b, NodeId id, int64_t element) {
  for (int depth = 0; depth < 2 * kMaxDepth; ++depth) {
    const Node& node = b[id];
    if (node.kind == Kind::kView) {
      element = node.view.OffsetOf(element);
    } else if (node.kind == Kind::kPad) {
      int64_t offset = 0, stride = 1;
      for (const PadAxis& axis : std::views::reverse(node.padding)) {
        const int64_t coordinate = element % axis.Padded() - axis.before;
        if (coordinate < 0 || coordinate >= axis.size) return std::nullopt;
        offset += coordinate * stride;
        stride *= axis.size;
        element /= axis.Padded();
      }
      element = offset;
    } else {
      break;
    }
    id = node.operands[0];
  }
  return element;
}

// Whether neighbours along the last axis, of `length`, are neighbours in memory.
bool IsContiguous(const Builder& b, NodeId id, int64_t length) {
  if (length == 1) return false;
  const int64_t middle = b[id].count / length / 2 * length + length / 4 * 2;
  const std::optional<int64_t> first = Trace(b, id, middle), second = Trace(b, id, middle + 1);
  return !first || !second || *second == *first + 1;
}

bool Widens(const Builder& b, NodeId id, int depth = 0) {
  const Node& node = b[id];
  if (node.kind != Kind::kMap || depth == kMaxDepth) return false;
  return std::ranges::any_of(node.operands, [&](NodeId operand) {
    const Node& source = b[operand];
    const bool repeated = source.kind == Kind::kView && b[source.operands[0]].count < source.count;
    return !repeated && (StorageBits(source.type) < StorageBits(node.type) || Widens(b, operand, depth + 1));
  });
}

// Has a constant operand stored in the order in which it is read. A dequantizing chain is left to
// the kernel, and what it reads is stored in that order, so that weights stay narrow.
NodeId Pack(Builder& b, NodeId id, int depth = 0) {
  const Node node = b[id];
  if (!node.IsStatic() || depth == kMaxDepth) return id;
  const bool viewed = node.kind == Kind::kView;
  const NodeId source = viewed || node.kind == Kind::kPad ? node.operands[0] : id;
  if (Widens(b, source)) {
    if (node.kind == Kind::kPad) return id;
    Node map = b[source];
    for (NodeId& operand : map.operands)
      operand = Pack(b, viewed ? b.Through(operand, node.view) : operand, depth + 1);
    return b.Map(map.expression, map.type, map.operands, map.rounds);
  }
  if (node.kind == Kind::kPad) return b.Copy(id);
  if (!viewed) return id;
  View distinct = node.view;
  Sizes kept, all;
  for (View::Axis& axis : distinct.axes) {
    all.push_back(axis.size);
    if (axis.stride == 0) axis.size = 1;
    kept.push_back(axis.size);
  }
  if (distinct.Count() > b[source].count) return id;  // Overlapping windows.
  const NodeId ordered = b.Through(source, distinct);
  return ordered == source ? id : b.Broadcast(b.Copy(ordered), kept, all);
}

NodeId SwapAxes(Builder& b, NodeId id, int64_t batch, int64_t rows, int64_t columns) {
  return b.Transpose(id, {batch, rows, columns}, {0, 2, 1});
}

// Whether a [batch, rows, k] operand is better read along its rows.
bool LiesTransposed(Builder& b, NodeId id, int64_t batch, int64_t rows, int64_t k) {
  return !IsContiguous(b, id, k) && IsContiguous(b, SwapAxes(b, id, batch, rows, k), rows);
}

// No element of the matrix is used twice, so this is a reduction that runs at the speed of memory.
NodeId MatrixTimesVector(Builder& b, NodeId matrix, NodeId vector, const Contraction& c) {
  const int64_t rows = c.m * c.n;
  matrix = Pack(b, matrix);
  if (!LiesTransposed(b, matrix, c.batch, rows, c.k)) {
    const NodeId spread = b.Broadcast(vector, {c.batch, 1, c.k}, {c.batch, rows, c.k});
    return b.Reduce(Kind::kReduce, Combiner::kSum, c.result, {spread, matrix}, {c.batch * rows, c.k, 1});
  }
  const NodeId spread = b.Broadcast(vector, {c.batch, c.k, 1}, {c.batch, c.k, rows});
  return b.Reduce(Kind::kReduce, Combiner::kSum, c.result, {spread, SwapAxes(b, matrix, c.batch, rows, c.k)},
                  {c.batch, c.k, rows});
}

NodeId PadSum(Builder& b, NodeId id, int64_t k, int64_t padded) {
  return b.Pad(id, {{b[id].count / k}, {k, 0, padded - k}}, b.Literal(b[id].type, 0));
}

struct Side {
  NodeId node;
  int64_t rows;
  bool transposed = false;
};

// A full search takes a millisecond or two. A model repeats a few shapes many times, and a graph that does
// not must still be refused in good time.
class Tilings {
 public:
  Tilings(const DeviceCaps& caps, const Options& options) : caps_(caps), options_(options) {}

  Tiling For(const Contraction& c) {
    if (options_.choose_tiling) return options_.choose_tiling(c, caps_);
    const auto [entry, added] =
        known_.try_emplace({c.batch, c.m, c.n, c.k, c.operand, c.result, c.a_transposed, c.b_transposed});
    if (added)
      entry->second = ChooseTiling(c, caps_, known_.size() <= kFullSearches ? Search::kFull : Search::kQuick);
    return entry->second;
  }

 private:
  static constexpr size_t kFullSearches = 96;

  const DeviceCaps& caps_;
  const Options& options_;
  std::map<std::tuple<int64_t, int64_t, int64_t, int64_t, DType, DType, bool, bool>, Tiling> known_;
};

NodeId Tile(Builder& b, const Node& node, Tilings& tilings) {
  Contraction c = node.contraction;
  std::array<Side, 2> sides = {{{node.operands[0], c.m}, {node.operands[1], c.n}}};
  const bool has_weights = b[sides[0].node].IsStatic() != b[sides[1].node].IsStatic();
  // Rows of weights are padded to whole 16-byte loads.
  const int64_t k = has_weights ? RoundUp(c.k, 128 / StorageBits(c.operand)) : c.k;
  for (Side& side : sides) {
    side.node = Pack(b, side.node);
    side.transposed = LiesTransposed(b, side.node, c.batch, side.rows, c.k);
    // Matrix units read only 16-bit elements across rows at full speed. Others are turned first
    // where each is used often enough to pay for it.
    if (side.transposed && StorageBits(c.operand) != 16 && c.m * c.n / side.rows >= 1024 &&
        b[side.node].kind == Kind::kView && b[side.node].count <= b[b[side.node].operands[0]].count) {
      side = {b.Copy(side.node), side.rows};
    }
    const bool is_weights = b[side.node].IsStatic() && b[side.node].kind != Kind::kView;
    side.node = PadSum(b, side.node, c.k, k);
    if (is_weights && k != c.k) side.node = Pack(b, side.node);
  }
  c.k = k;
  c.a_transposed = sides[0].transposed;
  c.b_transposed = sides[1].transposed;

  Tiling tiling = tilings.For(c);
  const int64_t part = tiling.splits == 1 ? k : RoundUp(CeilDiv(k, tiling.splits), tiling.k);
  const int64_t splits = CeilDiv(k, part);
  tiling.splits = static_cast<uint32_t>(splits);
  for (Side& side : sides) {
    side.node =
        b.Transpose(PadSum(b, side.node, k, splits * part), {c.batch, side.rows, splits, part}, {0, 2, 1, 3});
    if (side.transposed) side.node = SwapAxes(b, side.node, c.batch * splits, side.rows, part);
  }
  c.batch *= splits;
  c.k = part;
  Node product{.kind = Kind::kContract,
               .type = splits == 1 ? c.result : AccumulatorOf(c.result),
               .count = Product({c.batch, c.m, c.n}),
               .operands = {sides[0].node, sides[1].node},
               .contraction = c,
               .tiling = tiling};
  return b.Reduce(Kind::kFold, Combiner::kSum, c.result, {b.Add(std::move(product))},
                  {c.batch / splits, splits, c.m * c.n});
}

}  // namespace

Result<Program> ShapeContractions(Program program, const DeviceCaps& caps, const Options& options) {
  Tilings tilings(caps, options);
  return Rewrite(std::move(program), options.limits, [&](Builder& b, Node node, uint32_t) {
    if (node.kind != Kind::kContract) return b.Add(std::move(node));
    const Contraction& c = node.contraction;
    if (c.result != DType::kInt48) {
      if (c.m == 1) return MatrixTimesVector(b, node.operands[1], node.operands[0], c);
      if (c.n == 1) return MatrixTimesVector(b, node.operands[0], node.operands[1], c);
    }
    return Tile(b, node, tilings);
  });
}

}  // namespace tosavk::compiler
