#include "compiler/configure/split_attention.h"

#include "compiler/ir/attention.h"

namespace tosavk::compiler {

NodeId SplitAttention(Builder& b, Node node, int64_t splits) {
  using enum ScalarOp;
  constexpr DType kReal = DType::kFp32;
  const ir::Attend whole = node.As<ir::Attend>();
  const Contraction& c = whole.shape;
  auto& attend = std::get<ir::Attend>(node.op);
  attend.shape.splits = splits;
  const Size row = ResultOf(attend).n;
  node.type = kReal;
  node.count = Product({c.batch, splits, c.m, row});
  const NodeId partial = b.Add(std::move(node));

  // The statistics are repeated for each column, so that all reductions share a domain and a kernel.
  const Domain domain{c.batch, splits, c.m * c.n};
  const auto columns = [&](int64_t first, int64_t stride) {
    return b.Through(partial, {{{c.batch * splits * c.m, row}, {c.n, stride}}, first});
  };
  const NodeId peaks = columns(0, 0), peak = b.Reduce(Combiner::kMax, kReal, {peaks}, domain);
  const NodeId spread = b.Broadcast(peak, {c.batch, 1, domain.inner}, {c.batch, splits, domain.inner});
  const NodeId shares = b.Map(kExp, kReal, {b.Map(kSub, kReal, {peaks, spread})});
  const NodeId total = b.Reduce(Combiner::kSum, kReal, {shares, columns(1, 0)}, domain);
  const NodeId sums = b.Reduce(Combiner::kSum, kReal, {shares, columns(kStatistics, 1)}, domain);
  const NodeId result = b.Map(kMul, c.result, {sums, b.Map(kReciprocal, kReal, {total})});
  if (whole.blanks == Blanks::kNone) return result;
  const bool keeps_nan = whole.blanks == Blanks::kMasked;
  const NodeId zero = b.Literal(c.result, 0);
  const NodeId test = b.Map(keeps_nan ? kEqual : kGreater, DType::kBool, {total, b.Literal(kReal, 0)});
  return b.Map(kSelect, c.result, {test, keeps_nan ? zero : result, keeps_nan ? result : zero});
}

}  // namespace tosavk::compiler
