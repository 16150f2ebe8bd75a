#include <algorithm>

#include "compiler/ir/builder.h"
#include "compiler/legalize/legalize.h"
#include "compiler/plan.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

constexpr int kLongestEpilogue = 8;

// Whether a product's kernel will compute the value for this one reader, and so can store it anywhere.
bool EndsProduct(const Rewriter& b, NodeId id) {
  if (b.Uses(id) != 1 || b[id].IsStatic() || b[id].predicate != b.scope.predicate) return false;
  for (int depth = 0; depth < kLongestEpilogue && b[id].Is<ir::Map>(); ++depth) id = b[id].operands[0];
  return b[id].Is<Contraction>();
}

// A few operands are better concatenated inside their reader. Many would need a tree of kernels.
NodeId Stack(Rewriter& b, Node node) {
  if (!node.Is<ir::Concat>() || node.operands.size() <= kMaxConcatOperands) return b.Add(std::move(node));
  const Size rows = node.As<ir::Concat>().rows, arity = std::ssize(node.operands),
             count = b[node.operands[0]].count;
  const auto fits = [&](NodeId id) { return Same(b[id].count, count) && EndsProduct(b, id); };
  if (!Divides(8 * kTensorAlignment, count * StorageBits(node.type)) ||
      !std::ranges::all_of(node.operands, fits))
    return b.Add(std::move(node));
  for (NodeId& operand : node.operands)
    operand = b.Add({ir::Copy{.stacked = true}, node.type, count, {operand}});
  node.op = ir::Stack{};
  node.alone = true;
  return b.Transpose(b.Add(std::move(node)), {arity, rows, count / rows}, {1, 0, 2});
}

}  // namespace

Result<Program> StackProducts(Program program, const PassContext& context) {
  return Rewriter::Run(std::move(program), context.limits, Stack);
}

}  // namespace tosavk::compiler
