#include "compiler/rewrite/mask_limits.h"

#include <algorithm>

namespace tosavk::compiler {
namespace {

// Fewer keys than this are one chunk or two. A mask that changes costs two dispatches to search.
constexpr int64_t kFewestKeysOfConstant = 48, kFewestKeysOfInput = 256;

// The mask as a view whose last axis is the keys.
std::optional<View> RowsOf(const Node& mask, const Size& keys) {
  View view = mask.Is<View>() ? mask.As<View>() : View::Dense({mask.count});
  if (view.axes.empty()) return std::nullopt;
  const View::Axis last = view.axes.back();
  if (!Divides(keys, last.size) || last.Repeats() || last.reversed) return std::nullopt;
  view.axes.back() = {last.size / keys, last.stride * keys};
  view.axes.push_back({keys, last.stride});
  return view;
}

}  // namespace

std::vector<NodeId> LimitsOf(Builder& b, const Mask& mask, const Contraction& c) {
  using enum ScalarOp;
  const Node node = b[mask.mask];
  const Size keys = c.n;
  const std::optional<View> view = RowsOf(node, keys);
  if (!view || keys > INT32_MAX ||
      keys.Typical() < (node.IsStatic() && !node.varies ? kFewestKeysOfConstant : kFewestKeysOfInput))
    return {};
  // A cache that grows has no unused part for a step's few queries to skip.
  if (!keys.IsFixed() && AlwaysAtMost(c.m, kQueriesInBand)) return {};
  const View distinct = view->Distinct();
  if ((!node.IsStatic() || node.varies) && Same(distinct.Count(), node.count)) return {};

  const NodeId values = b.Through(node.Is<View>() ? node.operands[0] : mask.mask, distinct);
  const auto test = [&](ScalarOp op, std::vector<NodeId> operands) {
    return b.Map(op, DType::kBool, std::move(operands));
  };
  const bool is_boolean = node.type == DType::kBool;
  const NodeId hidden =
      !is_boolean  ? test(kEqual, {values, b.Literal(node.type, IdentityOf(Combiner::kMax, node.type))})
      : mask.hides ? values
                   : test(kNot, {values});
  const NodeId clear = is_boolean ? test(kNot, {hidden}) : test(kEqual, {values, b.Literal(node.type, 0)});

  const Size rows = distinct.Count() / keys, bands = CeilDiv(c.m, kQueriesInBand);
  const NodeId key = b.Broadcast(b.Iota(keys), {1, keys}, {rows, keys});
  Sizes kept, all;
  for (size_t i = 0; i + 1 < view->axes.size(); ++i) {
    kept.push_back(distinct.axes[i].size);
    all.push_back(view->axes[i].size);
  }
  const auto limit = [&](Combiner combiner, NodeId is_passed_over, const Size& otherwise, NodeId position) {
    const NodeId positions = b.Map(kSelect, DType::kInt32, {is_passed_over, b.Int(otherwise), position});
    const NodeId of_rows =
        b.Broadcast(b.Reduce(combiner, DType::kInt32, {positions}, {rows, keys, 1}), kept, all);
    const NodeId whole_bands =
        b.Pad(of_rows, {{c.batch}, {c.m, 0, bands * kQueriesInBand - c.m}}, b.Int(otherwise));
    return b.SerialReduce(combiner, DType::kInt32, {whole_bands}, {c.batch * bands, kQueriesInBand, 1});
  };
  const NodeId first_touched = limit(Combiner::kMin, clear, keys, key);
  return {first_touched, limit(Combiner::kMax, hidden, 0, b.Map(kAdd, DType::kInt32, {key, b.Int(1)}))};
}

}  // namespace tosavk::compiler
