#include <ranges>

#include "compiler/cost/model.h"
#include "compiler/ir/builder.h"
#include "compiler/legalize/legalize.h"
#include "compiler/weights/packing.h"

namespace tosavk::compiler {
namespace {

// How far back from an operand its views are followed.
constexpr int kMaxDepth = 8;

// Matrix units read only 16-bit elements across rows at full speed. Others are transposed first where each is
// used this often.
constexpr int64_t kUsesThatRepayTransposing = 1024;

// A smaller weight stays in the cache, where a single row can gather it from the packed order.
constexpr int64_t kLeastBytesForMatrixUnits = 4 << 20;

// Where an element of `id` lies in the tensor behind its views, unless it is padding. At the typical sizes.
std::optional<int64_t> Trace(const Builder& b, NodeId id, int64_t element) {
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    const Node& node = b[id];
    if (const View* view = node.If<View>()) {
      element = view->TypicalOffsetOf(element);
    } else if (const auto* pad = node.If<ir::Pad>()) {
      Size offset = 0, stride = 1;  // They saturate.
      for (const PadAxis& axis : std::views::reverse(pad->axes)) {
        const int64_t size = axis.size.Typical(), padded = axis.Padded().Typical();
        const int64_t coordinate = element % padded - axis.before.Typical();
        if (coordinate < 0 || coordinate >= size) return std::nullopt;
        offset += coordinate * stride;
        stride *= size;
        element /= padded;
      }
      element = offset.Pin();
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
  const int64_t middle = b[id].count.Typical() / length / 2 * length + length / 4 * 2;
  const std::optional<int64_t> first = Trace(b, id, middle), second = Trace(b, id, middle + 1);
  return !first || !second || *second == *first + 1;
}

// A [batch, rows, k] operand as [batch, k, rows], if it is better read that way.
std::optional<NodeId> Transposed(Builder& b, NodeId id, const Size& batch, const Size& rows, const Size& k) {
  if (IsContiguous(b, id, k.Typical())) return std::nullopt;
  const NodeId swapped = b.Transpose(id, {batch, rows, k}, {0, 2, 1});
  return IsContiguous(b, swapped, rows.Typical()) ? std::optional(swapped) : std::nullopt;
}

NodeId RowsTimesVector(Builder& b, NodeId matrix, NodeId vector, const Contraction& c) {
  const Size rows = c.m * c.n;
  const NodeId spread = b.Broadcast(vector, {c.batch, 1, c.k}, {c.batch, rows, c.k});
  return b.Reduce(Combiner::kSum, c.result, {spread, matrix}, {c.batch * rows, c.k, 1});
}

// No element of the matrix is used twice, so this is a reduction that runs at the speed of memory.
NodeId MatrixTimesVector(Builder& b, NodeId matrix, NodeId vector, const Contraction& c) {
  const Size rows = c.m * c.n;
  const std::optional<NodeId> swapped = Transposed(b, matrix, c.batch, rows, c.k);
  if (!swapped) return RowsTimesVector(b, matrix, vector, c);
  const NodeId spread = b.Broadcast(vector, {c.batch, c.k, 1}, {c.batch, c.k, rows});
  return b.Reduce(Combiner::kSum, c.result, {spread, *swapped}, {c.batch, c.k, rows});
}

// Says whether `operand` is now transposed.
bool Orient(Builder& b, NodeId& operand, const Contraction& c, const Size& rows) {
  const std::optional<NodeId> swapped = Transposed(b, operand, c.batch, rows, c.k);
  if (!swapped) return false;
  const Node& node = b[operand];
  const bool transposes = StorageBits(c.operand) != 16 &&
                          (c.m * c.n / rows).Typical() >= kUsesThatRepayTransposing && !node.IsStatic() &&
                          node.Is<View>() && node.count.Typical() <= b[node.operands[0]].count.Typical();
  operand = transposes ? b.Copy(operand) : *swapped;
  return !transposes;
}

// One that packs the weight, if the other classes of shapes do.
std::optional<Tiling> SharedPacking(const Contraction& c, CostModel& costs) {
  if (!c.has_one_order) return std::nullopt;
  const Work load{.loads = 1, .bytes = StorageBits(c.operand) / 8.0};
  const Choice choice = costs.Choose(ProductWorkload{Typical(c), load, load, {}, /*may_split=*/true});
  const auto* tiling = std::get_if<Tiling>(&choice.config);
  return tiling && tiling->IsPacked() ? std::optional(*tiling) : std::nullopt;
}

NodeId OrientProduct(Builder& b, Node node, const PassContext& context) {
  if (auto* scores = std::get_if<ir::Scores>(&node.op)) {
    scores->shape.a_transposed = Orient(b, node.operands[0], scores->shape, scores->shape.m);
    scores->shape.b_transposed = Orient(b, node.operands[1], scores->shape, scores->shape.n);
  } else if (auto* attend = std::get_if<ir::Attend>(&node.op)) {
    attend->shape.b_transposed = Orient(b, node.operands[1], attend->shape, attend->shape.n);
  }
  if (!node.Is<Contraction>()) return b.Add(std::move(node));
  Contraction c = node.As<Contraction>();
  NodeId left = node.operands[0], right = node.operands[1];
  if (c.result != DType::kInt48) {
    if (Same(c.m, 1)) {
      const std::optional<Tiling> packing = SharedPacking(c, context.costs);
      if (!packing) return MatrixTimesVector(b, right, left, c);
      if (b[right].Bytes() < kLeastBytesForMatrixUnits)
        return RowsTimesVector(b, ThroughOneOrder(b, right, c, *packing, context.caps), left, c);
    }
    if (Same(c.n, 1)) return MatrixTimesVector(b, left, right, c);
  }
  c.a_transposed = Orient(b, left, c, c.m);
  c.b_transposed = Orient(b, right, c, c.n);
  return b.Contract(left, right, c);
}

}  // namespace

Result<Program> OrientProducts(Program program, const PassContext& context) {
  return Rewriter::Run(std::move(program), context.limits,
                       [&](Builder& b, Node node) { return OrientProduct(b, std::move(node), context); });
}

}  // namespace tosavk::compiler
