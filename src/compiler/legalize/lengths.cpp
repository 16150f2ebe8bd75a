#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/group.h"
#include "compiler/legalize/legalize.h"

namespace tosavk::compiler {
namespace {

// These bound a kernel's loop iterations and running time, whatever else fuses into it.
constexpr int64_t kLongestSerial = 1024, kLongestInt48Serial = 4096;
constexpr int64_t kLongestRow = 1 << 18, kLongestColumn = 1 << 16;

// Invocations share a window of this many terms if there are fewer results than would fill the device.
constexpr int64_t kShortestCooperative = 32, kThreadsToFillUnit = 256;

// So that each split of a row starts on a vector.
constexpr int64_t kSplitMultiple = 64;

bool IsTooLongForOneThread(const Node& node, const DeviceCaps& caps) {
  if (node.type == DType::kInt48) return false;  // The row kernel has no 64-bit form.
  const int64_t length = node.reduction()->domain.length.Pin();
  return length > kLongestSerial ||
         (length >= kShortestCooperative && node.count.Typical() < kThreadsToFillUnit * caps.compute_units);
}

NodeId LimitReduction(Builder& b, Node node, const DeviceCaps& caps) {
  const ir::Reduction reduction = *node.reduction();
  const Domain& domain = reduction.domain;
  if (node.Is<ir::SerialReduce>() && IsTooLongForOneThread(node, caps)) node.op = ir::Reduce{reduction};
  int64_t splits = CeilDiv(LongestOf(domain.length), Same(domain.inner, 1) ? kLongestRow : kLongestColumn);
  // Two stages of equal length keep each invocation short.
  if (node.Is<ir::SerialReduce>() && domain.length > kLongestInt48Serial)
    splits = static_cast<int64_t>(std::sqrt(static_cast<double>(domain.length.Pin())));
  return splits > 1 ? SplitReduction(b, std::move(node), splits) : b.Add(std::move(node));
}

NodeId LimitConcat(Builder& b, const Node& node) {
  const Size rows = node.As<ir::Concat>().rows;
  std::vector<NodeId> operands = node.operands;
  while (operands.size() > kMaxConcatOperands) {
    std::vector<NodeId> fewer;
    for (auto first = operands.begin(); first != operands.end();) {
      const auto last = first + std::min<ptrdiff_t>(kMaxConcatOperands, operands.end() - first);
      fewer.push_back(b.Concat({first, last}, rows, node.rematerialized));
      first = last;
    }
    operands = std::move(fewer);
  }
  return b.Concat(std::move(operands), rows, node.rematerialized);
}

}  // namespace

Size SplitLength(const Size& length, int64_t splits) {
  return RoundUp(CeilDiv(length, splits), kSplitMultiple);
}

NodeId SplitReduction(Builder& b, Node node, int64_t splits) {
  const auto [combiner, domain] = *node.reduction();
  const Size length = SplitLength(domain.length, splits);
  if (length.IsFixed()) splits = CeilDiv(domain.length, length).Pin();
  for (NodeId& operand : node.operands) {
    operand = b.Lengthen(operand, domain.length, splits * length, domain.inner,
                         IdentityOf(combiner, b[operand].type));
  }
  const auto stage = [&](bool is_serial, DType type, std::vector<NodeId> operands, const Domain& over) {
    return is_serial ? b.SerialReduce(combiner, type, std::move(operands), over)
                     : b.Reduce(combiner, type, std::move(operands), over);
  };
  // A maximum stays in its own type, so that it is rounded just when its terms are.
  const NodeId partial =
      stage(node.Is<ir::SerialReduce>(), Selects(combiner) ? node.type : AccumulatorOf(node.type),
            node.operands, {domain.outer * splits, length, domain.inner});
  return stage(node.Is<ir::SerialReduce>() || splits <= kLongestUnrolledSerial, node.type, {partial},
               {domain.outer, splits, domain.inner});
}

Result<Program> LimitLengths(Program program, const PassContext& context) {
  return Rewriter::Run(std::move(program), context.limits, [&](Builder& b, Node node) {
    if (node.reduction()) return LimitReduction(b, std::move(node), context.caps);
    return node.Is<ir::Concat>() ? LimitConcat(b, node) : b.Add(std::move(node));
  });
}

}  // namespace tosavk::compiler
