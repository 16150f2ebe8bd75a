#include <algorithm>
#include <map>

#include "compiler/ir/builder.h"
#include "compiler/ir/key.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

constexpr int kMaxDepth = 16;
constexpr size_t kMostBatches = 64;  // Nodes that one concatenation may give rise to.

using NodeIds = std::vector<NodeId>;

// Walks back from all operands at once, and builds one node that holds them end to end.
class Batcher {
 public:
  explicit Batcher(Rewriter& b) : b_(b) {}

  bool found_product = false;

  std::optional<NodeId> Batch(const NodeIds& ids, int depth = 0) {
    if (const auto entry = done_.find(ids); entry != done_.end()) return entry->second;
    const bool may_go_on = depth < kMaxDepth && done_.size() < kMostBatches;
    std::optional<NodeId> batch = may_go_on ? Build(ids, depth) : std::nullopt;
    if (!batch && All(ids, [&](const Node& node) { return node.IsStatic(); })) batch = b_.Concat(ids, 1);
    return done_[ids] = batch;
  }

 private:
  bool All(const NodeIds& ids, const auto& holds) const {
    return std::ranges::all_of(ids, [&](NodeId id) { return holds(b_[id]); });
  }

  NodeIds Operands(const NodeIds& ids, size_t i) const {
    NodeIds operands;
    for (const NodeId id : ids) operands.push_back(b_[id].operands[i]);
    return operands;
  }

  static bool AreEqual(const NodeIds& ids) { return std::ranges::count(ids, ids[0]) == std::ssize(ids); }

  // All that a node does, apart from where a view starts.
  std::string WorkOf(NodeId id) const {
    Node node = b_[id];
    if (auto* view = std::get_if<View>(&node.op)) view->offset = 0;
    Key key;
    key.AddWork(node);
    for (const NodeId operand : node.operands) key.Add(b_[operand].type, b_[operand].count);
    return std::move(key.bytes);
  }

  std::optional<NodeId> Build(const NodeIds& ids, int depth) {
    const Node node = b_[ids[0]];
    const int64_t count = std::ssize(ids);
    if (AreEqual(ids)) return b_.Broadcast(ids[0], {1, node.count}, {count, node.count});
    const std::string work = WorkOf(ids[0]);
    const auto is_alike = [&](NodeId id) {
      const bool is_free = b_[id].IsStatic() || b_[id].Is<ir::View, ir::Pad>();
      return WorkOf(id) == work &&
             (is_free || (b_.Uses(id) == 1 && b_[id].predicate == b_.scope.predicate && !b_[id].alone));
    };
    if (!node.Is<ir::View, ir::Pad, ir::Map, ir::Copy, ir::Reduce, Contraction>() ||
        !std::ranges::all_of(ids, is_alike))
      return std::nullopt;
    if (node.Is<View>()) return BatchViews(ids, depth);

    NodeIds operands;
    for (size_t i = 0; i < (node.Is<ir::Pad>() ? 1 : node.operands.size()); ++i) {
      const std::optional<NodeId> operand = Batch(Operands(ids, i), depth + 1);
      if (!operand) return std::nullopt;
      operands.push_back(*operand);
    }
    if (const auto* pad = node.If<ir::Pad>()) {
      std::vector<PadAxis> axes = pad->axes;
      axes.insert(axes.begin(), {count});
      return AreEqual(Operands(ids, 1)) ? std::optional(b_.Pad(operands[0], axes, node.operands[1]))
                                        : std::nullopt;
    }
    Node batch = node;
    batch.operands = std::move(operands);
    batch.count *= count;
    if (auto* reduce = std::get_if<ir::Reduce>(&batch.op)) reduce->domain.outer *= count;
    if (auto* product = std::get_if<Contraction>(&batch.op)) product->batch *= count;
    found_product |= batch.Is<Contraction>();
    return b_.Add(std::move(batch));
  }

  // Slices of one tensor at even steps, or the same view of several.
  std::optional<NodeId> BatchViews(const NodeIds& ids, int depth) {
    View view = b_[ids[0]].As<View>();
    const NodeIds sources = Operands(ids, 0);
    const Size step = b_[ids[1]].As<View>().offset - view.offset;
    for (int64_t i = 0; i < std::ssize(ids); ++i) {
      if (step.Least() < 0 || !Same(b_[ids[i]].As<View>().offset, view.offset + i * step))
        return std::nullopt;
    }
    const bool has_one_source = AreEqual(sources);
    const std::optional<NodeId> source = has_one_source ? sources[0] : Batch(sources, depth + 1);
    if (!source) return std::nullopt;
    view.axes.insert(view.axes.begin(),
                     {std::ssize(ids), step + (has_one_source ? 0 : b_[sources[0]].count)});
    return b_.Through(*source, view);
  }

  Rewriter& b_;
  std::map<NodeIds, std::optional<NodeId>> done_;
};

}  // namespace

Result<Program> BatchConcats(Program program, const PassContext& context) {
  bool has_batched = false;
  return Rewriter::Run(std::move(program), context.limits, [&](Rewriter& b, Node node) {
    // The batch lies operand by operand. That view sinks below pointwise work, which so stays in the
    // product's kernel.
    if (has_batched && node.Is<View>()) return b.Through(node.operands[0], node.As<View>());
    if (has_batched && node.Is<ir::Map>())
      return b.Map(node.As<ir::Map>(), node.type, node.operands, node.rounded);
    const auto is_even = [&](NodeId id) { return Same(b[id].count * std::ssize(node.operands), node.count); };
    if (!node.Is<ir::Concat>() || node.IsStatic() || !std::ranges::all_of(node.operands, is_even))
      return b.Add(std::move(node));
    Batcher batcher(b);
    const std::optional<NodeId> batch = batcher.Batch(node.operands);
    if (!batch || !batcher.found_product) return b.Add(std::move(node));
    has_batched = true;
    const Size arity = std::ssize(node.operands), rows = node.As<ir::Concat>().rows;
    return b.Transpose(*batch, {arity, rows, node.count / arity / rows}, {1, 0, 2});
  });
}

}  // namespace tosavk::compiler
