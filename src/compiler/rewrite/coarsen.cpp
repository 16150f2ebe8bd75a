// Activations end most products, and there each instruction costs as much as several terms of the sum.
// SIGMOID, ERF and TANH take two dozen to meet TOSA's bounds for fp32. A third of that gives 16 good bits,
// which is enough for a result that is only multiplied and then rounded to 11 bits or fewer.
//
// Likewise a product that is given its bias and then rounded so is just what a narrow CONV2D is, and is held
// to that operator's bound.
#include "compiler/ir/builder.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

using enum ScalarOp;

// For each node, whether all ways from it reach a narrow type through multiplications, and perhaps through
// biases.
std::vector<bool> FindTolerant(const Program& program, bool through_biases) {
  std::vector<bool> tolerant(program.nodes.size(), true);
  for (size_t id = tolerant.size(); id-- > 0;) {
    const Node& node = program.nodes[id];
    const bool biases = through_biases && node.Applies(kAdd) && program[node.operands[1]].IsStatic();
    const bool passes_on = node.Is<View>() || node.Applies(kMul) || node.Applies(kToFloat) || biases;
    const bool hides = passes_on && (tolerant[id] || IsNarrowFloat(node.type));
    for (const NodeId operand : node.operands) tolerant[operand] = tolerant[operand] && hides;
  }
  return tolerant;
}

NodeId Coarsened(Rewriter& b, Node node) {
  if (node.Applies(kSigmoid)) node.op = ir::Map{kCoarseSigmoid};
  for (size_t side = 0; side < 2 && node.Applies(kAdd); ++side) {
    const Node& function = b[node.operands[side]];
    const std::optional<NodeId> one = b.LiteralOf(node.operands[1 - side]);
    if (!one || b[*one].As<ir::Literal>().bits != IdentityOf(Combiner::kProduct, node.type) ||
        !(function.Applies(kErf) || function.Applies(kTanh)) || b.Uses(node.operands[side]) != 1)
      continue;
    node.op = ir::Map{function.Applies(kErf) ? kOnePlusErf : kOnePlusTanh};
    node.operands = function.operands;
  }
  return b.Add(std::move(node));
}

}  // namespace

Result<Program> Coarsen(Program program, const PassContext& context) {
  const std::vector<bool> tolerant = FindTolerant(program, false), narrowed = FindTolerant(program, true);
  return Rewriter::Run(std::move(program), context.limits, [&](Rewriter& b, Node node) {
    if (auto* product = std::get_if<Contraction>(&node.op)) product->narrowed = narrowed[b.old_id()];
    // The coarse functions leave NaNs and infinities to the device.
    const bool may = context.caps.keep_specials32 && IsFloat(node.type) &&
                     (tolerant[b.old_id()] || IsNarrowFloat(node.type));
    return may ? Coarsened(b, std::move(node)) : b.Add(std::move(node));
  });
}

}  // namespace tosavk::compiler
