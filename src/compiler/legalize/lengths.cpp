#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/group.h"
#include "compiler/legalize/legalize.h"

namespace tosavk::compiler {
namespace {

// These bound a kernel's loop turns and running time, whatever else fuses into it.
constexpr int64_t kLongestFold = 1024, kLongestInt48Fold = 4096;
constexpr int64_t kLongestRow = 1 << 18, kLongestColumn = 1 << 16;

// Invocations share a window of this many terms if there are fewer results than would fill the device.
constexpr int64_t kShortestSharedFold = 32, kFoldsToFillUnit = 256;

// So that each piece of a row starts on a vector.
constexpr int64_t kSplitMultiple = 64;

bool FoldIsTooLong(const Node& node, const DeviceCaps& caps) {
  if (node.type == DType::kInt48) return false;  // The row kernel has no 64-bit form.
  const int64_t length = node.reduction()->domain.length;
  return length > kLongestFold ||
         (length >= kShortestSharedFold && node.count < kFoldsToFillUnit * caps.compute_units);
}

NodeId LimitReduction(Builder& b, Node node, const DeviceCaps& caps) {
  const ir::Reduction reduction = *node.reduction();
  const Domain& domain = reduction.domain;
  if (node.Is<ir::Fold>() && FoldIsTooLong(node, caps)) node.op = ir::Reduce{reduction};
  int64_t splits = CeilDiv(domain.length, domain.inner == 1 ? kLongestRow : kLongestColumn);
  // Two stages of equal length keep each invocation short.
  if (node.Is<ir::Fold>() && domain.length > kLongestInt48Fold)
    splits = static_cast<int64_t>(std::sqrt(static_cast<double>(domain.length)));
  return splits > 1 ? SplitReduction(b, std::move(node), splits) : b.Add(std::move(node));
}

NodeId LimitConcat(Builder& b, const Node& node) {
  const int64_t rows = node.As<ir::Concat>().rows;
  std::vector<NodeId> pieces = node.operands;
  while (pieces.size() > kMaxConcatPieces) {
    std::vector<NodeId> fewer;
    for (auto first = pieces.begin(); first != pieces.end();) {
      const auto last = first + std::min<ptrdiff_t>(kMaxConcatPieces, pieces.end() - first);
      fewer.push_back(b.Concat({first, last}, rows, node.recomputed));
      first = last;
    }
    pieces = std::move(fewer);
  }
  return b.Concat(std::move(pieces), rows, node.recomputed);
}

}  // namespace

int64_t SplitLength(int64_t length, int64_t splits) {
  return RoundUp(CeilDiv(length, splits), kSplitMultiple);
}

NodeId SplitReduction(Builder& b, Node node, int64_t splits) {
  const auto [combiner, domain] = *node.reduction();
  const int64_t length = SplitLength(domain.length, splits);
  splits = CeilDiv(domain.length, length);
  for (NodeId& operand : node.operands) {
    operand = b.Lengthen(operand, domain.length, splits * length, domain.inner,
                         IdentityOf(combiner, b[operand].type));
  }
  const auto stage = [&](bool folds, DType type, std::vector<NodeId> operands, const Domain& over) {
    return folds ? b.Fold(combiner, type, std::move(operands), over)
                 : b.Reduce(combiner, type, std::move(operands), over);
  };
  // A maximum stays in its own type, so that it is rounded just when its terms are.
  const NodeId partial = stage(node.Is<ir::Fold>(), Selects(combiner) ? node.type : AccumulatorOf(node.type),
                               node.operands, {SaturatingMul(domain.outer, splits), length, domain.inner});
  return stage(node.Is<ir::Fold>() || splits <= kLongestUnrolledFold, node.type, {partial},
               {domain.outer, splits, domain.inner});
}

Result<Program> LimitLengths(Program program, const PassContext& context) {
  return Rewriter::Run(std::move(program), context.limits, [&](Builder& b, Node node) {
    if (node.reduction()) return LimitReduction(b, std::move(node), context.caps);
    return node.Is<ir::Concat>() ? LimitConcat(b, node) : b.Add(std::move(node));
  });
}

}  // namespace tosavk::compiler
