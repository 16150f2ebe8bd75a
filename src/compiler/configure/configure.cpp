#include "compiler/configure/configure.h"

#include "base/arithmetic.h"
#include "compiler/ir/builder.h"
#include "compiler/legalize/legalize.h"

namespace tosavk::compiler {
namespace {

// The pieces of the sum become batches, and a fold adds them up.
NodeId SplitProduct(Builder& b, const Node& node, Tiling tiling, CostModel& costs) {
  const Contraction& whole = node.As<Contraction>();
  Contraction part = whole;
  part.k = RoundUp(CeilDiv(whole.k, tiling.splits), tiling.k);
  part.splits = CeilDiv(whole.k, part.k);
  if (part.splits == 1) return b.Add(node);
  part.batch *= part.splits;
  tiling.splits = static_cast<uint32_t>(part.splits);
  costs.Pin(Whole(part), tiling);

  const auto cut = [&](NodeId operand, int64_t rows, bool transposed) {
    const NodeId padded = b.Lengthen(operand, whole.k, part.splits * part.k, transposed ? rows : 1);
    return transposed ? padded : b.Transpose(padded, {whole.batch, rows, part.splits, part.k}, {0, 2, 1, 3});
  };
  const NodeId left = cut(node.operands[0], whole.m, whole.a_transposed),
               right = cut(node.operands[1], whole.n, whole.b_transposed);
  return b.Fold(Combiner::kSum, whole.result, {b.Contract(left, right, part)},
                {whole.batch, part.splits, whole.m * whole.n});
}

}  // namespace

bool Configure(const Program& program, const FusionContext& context, const DeviceCaps& caps,
               const ConfigChooser& choose, std::vector<Group>& groups) {
  bool splits = false;
  for (Group& group : groups) {
    if (!group.HasKernel()) continue;
    const Workload workload = WorkloadOf(program, group, context.may_split);
    group.config = context.costs.Choose(workload).config;
    const auto* product = std::get_if<ProductWorkload>(&workload);
    if (choose && !(product && product->shape.splits > 1))
      group.config = choose(workload, caps, group.config);
    splits |= context.may_split && SplitsOf(group.config) > 1;
  }
  return splits;
}

Result<Program> SplitSums(Program program, const std::vector<Group>& groups, const FusionContext& context) {
  std::vector<const KernelConfig*> configs(program.nodes.size());
  for (const Group& group : groups) {
    if (SplitsOf(group.config) == 1) continue;
    for (const NodeId id : group.nodes) configs[id] = &group.config;
  }
  return Rewriter::Run(std::move(program), context.limits, [&](Rewriter& b, Node node) {
    const KernelConfig* config = configs[b.old_id()];
    if (config && node.Is<Contraction>())
      return SplitProduct(b, node, std::get<Tiling>(*config), context.costs);
    if (config && node.Is<ir::Reduce>()) return SplitReduction(b, std::move(node), SplitsOf(*config));
    return b.Add(std::move(node));
  });
}

}  // namespace tosavk::compiler
