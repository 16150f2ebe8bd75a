#include "compiler/configure/configure.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "compiler/configure/split_attention.h"
#include "compiler/cost/layout/packed.h"
#include "compiler/legalize/legalize.h"
#include "compiler/weights/packing.h"

namespace tosavk::compiler {
namespace {

// A lane stores whole vectors, of twice as many results if they are narrow.
int64_t Interleaved(const Tiling& t, bool stores_narrow) {
  const bool has_pairs = t.warp_n / t.matrix.n % 2 == 0;
  return stores_narrow && t.splits == 1 && has_pairs ? 2 : LeastInterleaved(t.matrix);
}

// The splits of a sum become batches, and a serial reduction adds them up.
NodeId LayOutProduct(Builder& b, const Node& node, Tiling tiling, bool stores_narrow,
                     const DeviceCaps& caps) {
  const Contraction& whole = node.As<Contraction>();
  Contraction partial = whole;
  NodeId left = node.operands[0], right = node.operands[1];
  if (tiling.IsPacked()) right = BeforeCopy(b, right);
  const bool has_one_order = tiling.IsPacked() && whole.has_one_order;
  const Size length = RoundUp(CeilDiv(whole.k, tiling.splits), tiling.k);
  if (length.IsFixed()) tiling.splits = static_cast<uint32_t>(CeilDiv(whole.k, length).Pin());
  if (tiling.splits > 1) {
    partial.k = length;
    partial.splits = tiling.splits;
    partial.batch *= partial.splits;
    const auto cut = [&](NodeId operand, const Size& rows, bool transposed) {
      const NodeId padded = b.Lengthen(operand, whole.k, partial.splits * partial.k, transposed ? rows : 1);
      return transposed ? padded
                        : b.Transpose(padded, {whole.batch, rows, partial.splits, partial.k}, {0, 2, 1, 3});
    };
    left = cut(left, whole.m, whole.a_transposed);
    if (!has_one_order) right = cut(right, whole.n, whole.b_transposed);
  }
  partial.tiling = tiling;
  if (has_one_order) {
    partial.interleaved = OneOrderOf(Typical(whole), tiling.matrix).interleaved;
    right = PackInOneOrder(b, right, whole, partial, caps);
  } else if (tiling.IsPacked()) {
    partial.interleaved = Interleaved(tiling, stores_narrow);
    right = Pack(b, right, partial, caps);
  }
  return b.SerialReduce(Combiner::kSum, whole.result, {b.Contract(left, right, partial)},
                        {whole.batch, partial.splits, whole.m * whole.n});
}

}  // namespace

bool Configure(const Program& program, const FusionContext& context, const DeviceCaps& caps,
               const ConfigChooser& choose, std::vector<Group>& groups) {
  bool rewrites = false;
  for (Group& group : groups) {
    if (!group.HasKernel()) continue;
    const Workload workload = WorkloadOf(program, group, context.may_split);
    group.config = context.costs.Choose(workload).config;
    const auto* product = std::get_if<ProductWorkload>(&workload);
    if (choose && !(product && product->shape.tiling)) group.config = choose(workload, caps, group.config);
    rewrites |= SplitsOf(group.config) > 1 || (product && std::get<Tiling>(group.config).IsPacked());
  }
  return rewrites;
}

Result<Program> CarryOut(Program program, const std::vector<Group>& groups, const PassContext& context) {
  std::vector<const KernelConfig*> configs(program.nodes.size());
  std::vector<bool> stores_narrow(program.nodes.size());
  for (const Group& group : groups) {
    for (const NodeId id : group.nodes) configs[id] = &group.config;
    stores_narrow[group.first] =
        std::ranges::any_of(group.outputs, [&](NodeId id) { return StorageBits(program[id].type) < 32; });
  }
  return Rewriter::Run(std::move(program), context.limits, [&](Rewriter& b, Node node) {
    const KernelConfig* config = configs[b.old_id()];
    if (node.Is<Contraction>())
      return LayOutProduct(b, node, std::get<Tiling>(*config), stores_narrow[b.old_id()], context.caps);
    const int64_t splits = node.Is<ir::Reduce, ir::Attend>() ? SplitsOf(*config) : 1;
    if (splits == 1) return b.Add(std::move(node));
    return (node.Is<ir::Reduce>() ? SplitReduction : SplitAttention)(b, std::move(node), splits);
  });
}

}  // namespace tosavk::compiler
