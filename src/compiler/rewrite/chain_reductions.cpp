#include "compiler/ir/builder.h"
#include "compiler/ir/group.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

std::optional<Domain> Merged(const Domain& first, const Domain& second) {
  const Size length = first.length * second.length;
  if (Same(second.inner, first.inner)) return Domain{second.outer, length, first.inner};
  if (Same(second.outer, first.outer)) return Domain{first.outer, length, second.inner};
  return std::nullopt;
}

NodeId Chain(Rewriter& b, Node node) {
  if (!node.Is<ir::Reduce>() || b.Uses(node.operands[0]) != 1) return b.Add(std::move(node));
  const Node first = b[node.operands[0]];
  const auto [combiner, domain] = *node.reduction();
  if (!first.Is<ir::Reduce>() || first.reduction()->combiner != combiner) return b.Add(std::move(node));
  const Domain& first_domain = first.reduction()->domain;
  if (Selects(combiner) || !IsFloat(node.type)) {
    const std::optional<Domain> both = Merged(first_domain, domain);
    return both ? b.Reduce(combiner, node.type, first.operands, *both) : b.Add(std::move(node));
  }
  // One sum over both axes would mix the rows, and lose terms that cancel within their own. So the stages
  // stay, with no rounding between them, and a short first one is done inside the second.
  const DType wide = AccumulatorOf(first.type);
  node.operands[0] = first_domain.length.IsFixed() && first_domain.length <= kLongestUnrolledSerial
                         ? b.SerialReduce(combiner, wide, first.operands, first_domain)
                         : b.Reduce(combiner, wide, first.operands, first_domain);
  return b.Add(std::move(node));
}

}  // namespace

Result<Program> ChainReductions(Program program, const PassContext& context) {
  return Rewriter::Run(std::move(program), context.limits, Chain);
}

}  // namespace tosavk::compiler
