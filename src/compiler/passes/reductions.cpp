#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"

namespace tosavk::compiler {
namespace {

std::optional<Domain> Merged(const Domain& first, const Domain& second) {
  const int64_t length = first.length * second.length;
  if (second.inner == first.inner) return Domain{second.outer, length, first.inner};
  if (second.outer == first.outer) return Domain{first.outer, length, second.inner};
  return std::nullopt;
}

// A fold is the work of one invocation, which suits short windows and many results.
bool FoldIsTooLong(const Node& node, const DeviceCaps& caps) {
  if (node.type == DType::kInt48) return false;  // The row kernel has no 64-bit form.
  return node.domain.length > 1024 ||
         (node.domain.length >= 32 && node.count < 256 * int64_t{caps.compute_units});
}

// Only int48 folds are still long here. Two stages of equal length keep each invocation short.
int64_t CountFoldParts(int64_t length) {
  return length <= 4096 ? 1 : static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
}

int64_t CountParts(const Domain& domain, bool only_use, const DeviceCaps& caps) {
  // Bounds a kernel's loop turns and running time, whatever else fuses into it.
  const int64_t longest = domain.inner == 1 ? 1 << 18 : 1 << 16;
  const int64_t parts = CeilDiv(domain.length, longest);
  // With other uses, as in softmax, one kernel that does it all is worth some idle units.
  if (!only_use) return parts;
  const int64_t width = std::min<int64_t>(domain.inner, 64);
  const int64_t workgroups = SaturatingMul(domain.outer, CeilDiv(domain.inner, width));
  constexpr int64_t kLeastPerWorkgroup = 1 << 15;
  return std::max(parts, std::min(4 * int64_t{caps.compute_units} / workgroups,
                                  domain.length / (kLeastPerWorkgroup / width)));
}

NodeId ReduceInParts(Builder& b, Node node, int64_t parts) {
  const Domain domain = node.domain;
  const int64_t part = RoundUp(CeilDiv(domain.length, parts), 64);
  parts = CeilDiv(domain.length, part);
  for (NodeId& operand : node.operands) {
    const DType type = b[operand].type;
    operand =
        b.Pad(operand, {{domain.outer}, {domain.length, 0, parts * part - domain.length}, {domain.inner}},
              b.Literal(type, IdentityOf(node.combiner, type)));
  }
  const NodeId partial = b.Reduce(node.kind, node.combiner, AccumulatorOf(node.type), node.operands,
                                  {SaturatingMul(domain.outer, parts), part, domain.inner});
  return b.Reduce(parts <= 16 ? Kind::kFold : node.kind, node.combiner, node.type, {partial},
                  {domain.outer, parts, domain.inner});
}

}  // namespace

Result<Program> MergeReductions(Program program, const DeviceCaps&, const Options& options) {
  return Rewrite(std::move(program), options.limits, [&](Builder& b, Node node, uint32_t uses) {
    if (node.kind != Kind::kReduce || uses != 1) return b.Add(std::move(node));
    const Node& first = b[node.operands[0]];
    if (first.kind == Kind::kReduce && first.combiner == node.combiner && first.type == node.type) {
      if (const std::optional<Domain> both = Merged(first.domain, node.domain)) {
        node.operands = first.operands;
        node.domain = *both;
      }
    }
    return b.Add(std::move(node));
  });
}

Result<Program> SplitReductions(Program program, const DeviceCaps& caps, const Options& options) {
  return Rewrite(std::move(program), options.limits, [&](Builder& b, Node node, uint32_t uses) {
    if (node.kind == Kind::kFold && FoldIsTooLong(node, caps)) node.kind = Kind::kReduce;
    if (node.kind != Kind::kReduce && node.kind != Kind::kFold) return b.Add(std::move(node));
    const int64_t parts = node.kind == Kind::kFold ? CountFoldParts(node.domain.length)
                                                   : CountParts(node.domain, uses == 1, caps);
    return parts > 1 ? ReduceInParts(b, std::move(node), parts) : b.Add(std::move(node));
  });
}

}  // namespace tosavk::compiler
