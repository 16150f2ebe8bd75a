// Each constant that running kernels read goes through two steps. `Mark` copies the nodes that are to be
// rematerialized, if any, and flags them. `Order` then moves views and concatenations down through those
// nodes, until they reach the sources and are done once, at load.
#include "compiler/weights/weights.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "compiler/weights/footprint.h"

namespace tosavk::compiler {
namespace {

// A product of two rematerialized values must still have arguments for its bias and its result.
constexpr size_t kMostSources = 6;
// What a kernel can take for one operand.
constexpr int64_t kMostRematerializedNodes = 48;

constexpr int64_t kLoadBits = 128;

// One number for so many weights is small however it is stored.
constexpr int64_t kShortestRun = 16;

class WeightStore {
 public:
  WeightStore(Rewriter& b, bool fusion) : b_(b), footprints_(b), fusion_(fusion) {}

  NodeId Prepare(Node node) {
    if (node.IsStatic()) return b_.Add(std::move(node));
    const bool multiplies =
        node.Is<Contraction>() || (node.Is<ir::SerialReduce>() && node.operands.size() == 2);
    const Node given = node;
    for (NodeId& operand : node.operands) {
      if (b_[operand].IsStatic()) {
        operand = Stored(operand, multiplies);
      } else if (node.Is<Contraction>() && fusion_) {
        operand = Chosen(operand, node.As<Contraction>().k);
      }
    }
    const NodeId id = node.Is<Contraction>() ? PadRows(std::move(node)) : b_.Add(std::move(node));
    if (given.Is<ir::Gather>() && b_[given.operands[0]].IsStatic()) tables_[id] = given.operands[0];
    return id;
  }

 private:
  // A matrix that a run picks from a constant table, as an expert is, counts as a weight of its product. So
  // it is read where it lies, and the table's matrices are stored in the order of reading.
  NodeId Chosen(NodeId id, const Size& terms) {
    const NodeId picked = b_[id].Is<View>() ? b_[id].operands[0] : id;
    const auto table = tables_.find(picked);
    if (table == tables_.end() || b_[table->second].varies || b_.Uses(picked) != 1 || b_.Uses(id) != 1)
      return id;
    Node gather = b_[picked];
    const auto [outer, length, inner] = gather.As<ir::Gather>().domain;
    if (!AlwaysBelow(terms, inner)) return id;
    const View whole = View::Dense({b_[gather.operands[1]].count, inner});
    std::optional<View> view = id == picked ? whole : Compose(b_[id].As<View>(), whole);
    if (!view || !Same(view->offset, 0)) return id;

    View order;
    Size stride = 1;
    for (View::Axis& axis : std::views::reverse(view->axes)) {
      if (Divides(inner, axis.stride)) continue;
      order.axes.insert(order.axes.begin(), std::exchange(axis, {axis.size, stride}));
      stride *= axis.size;
    }
    if (!order.IsFixed() || !Same(stride, inner) || !Same(order.Span(), inner)) return id;
    order.axes.insert(order.axes.begin(), {outer * length, inner});
    gather.operands[0] = Stored(b_.Through(table->second, order), /*in_order=*/true);
    gather.rematerialized = true;
    return b_.Through(Add(std::move(gather)), *view);
  }

  // The views right below a reader are part of the weight's form only if that reader is a product. Others
  // may be many overlapping slices.
  NodeId Stored(NodeId id, bool in_order) {
    if (const auto known = stored_.find({id, in_order}); known != stored_.end()) return known->second;
    if (b_[id].varies) return stored_[{id, in_order}] = StoredBelow(b_[id], in_order);
    NodeId result = Mark(id, /*nested=*/false, /*shared=*/false);
    if (in_order) {
      result = Order(result);
    } else if (result != id) {
      result = OrderBelowViews(result);
    }
    if (IsRematerialized(result) && !FitsKernel(result)) result = in_order ? Order(id) : id;
    return stored_[{id, in_order}] = result;
  }

  // For a view that varies. If it only repeats a symbolic number of times, what it repeats is the weight.
  NodeId StoredBelow(Node node, bool in_order) {
    const View &view = node.As<View>(), distinct = view.Distinct().Canonical();
    if (in_order && distinct.IsFixed() && !b_[node.operands[0]].varies)
      return Spread(Stored(b_.Through(node.operands[0], distinct), /*in_order=*/true), 1, view);
    return b_.Through(Stored(node.operands[0], /*in_order=*/false), view);
  }

  // Rows of weights are padded to whole loads.
  NodeId PadRows(Node product) {
    Contraction c = product.As<Contraction>();
    const size_t side = b_[product.operands[0]].IsStatic() ? 0 : 1;
    const NodeId weights = product.operands[side];
    if (!b_[weights].IsStatic() || b_[weights].varies) return b_.Add(std::move(product));
    const Size k = RoundUp(c.k, kLoadBits / StorageBits(c.operand));
    if ((side == 0 ? c.m : c.n) == 1 || IsRematerialized(weights) || footprints_.Expands(weights) || k == c.k)
      return b_.Add(std::move(product));
    for (NodeId& operand : product.operands) operand = b_.Lengthen(operand, c.k, k, 1);
    product.operands[side] = b_.Copy(product.operands[side]);
    c.k = k;
    return b_.Contract(product.operands[0], product.operands[1], c);
  }

  bool IsRematerialized(NodeId id) const { return compiler::IsRematerialized(b_.program(), id); }

  bool FitsKernel(NodeId id) const {
    std::set<NodeId> sources;
    int64_t nodes = 0;
    for (std::vector<NodeId> pending = {id}; !pending.empty() && nodes <= kMostRematerializedNodes;) {
      id = pending.back();
      pending.pop_back();
      if (b_.LiteralOf(id) || b_[id].Is<ir::Iota>()) continue;
      if (!IsRematerialized(id)) {
        sources.insert(id);
        continue;
      }
      ++nodes;
      pending.insert(pending.end(), b_[id].operands.begin(), b_[id].operands.end());
    }
    return nodes <= kMostRematerializedNodes && sources.size() <= kMostSources;
  }

  // Inside a rematerialized value, steps that share a source are kept too: each half of a byte is no larger
  // than the byte, but both are.
  NodeId Mark(NodeId id, bool nested, bool shared) {
    const Footprint& footprint = footprints_.Of(id);
    if (!footprint.computed) return id;
    Node node = b_[id];
    shared |= b_.Uses(id) > 1;
    const bool moves = node.Is<ir::View, ir::Pad>();
    const bool is_number = node.count == 1 && footprint.sources.empty();
    if (!moves) {
      if (!is_number && !(fusion_ && (footprints_.Expands(id) || (nested && footprint.forks)))) return id;
      node.rematerialized = true;
      // Each reader gets a copy of its own, and all must agree.
      node.rounded |= shared && IsNarrowFloat(node.type) && node.Is<ir::Map>();
    }
    for (NodeId& operand : node.operands)
      operand = Mark(operand, nested || !moves, shared && !node.Is<ir::Map>());
    return Add(std::move(node));
  }

  NodeId Add(Node node) {
    const std::string_view origin = std::exchange(b_.scope.origin, node.origin);
    const NodeId id = b_.Add(std::move(node));
    b_.scope.origin = origin;
    return id;
  }

  NodeId OrderBelowViews(NodeId id) {
    Node node = b_[id];
    if (!node.Is<ir::View, ir::Pad>()) return Order(id);
    node.operands[0] = OrderBelowViews(node.operands[0]);
    return Add(std::move(node));
  }

  NodeId Order(NodeId id) {
    if (!IsRematerialized(id)) return OrderSource(id);
    Node node = b_[id];
    if (node.Is<View>()) return OrderThrough(node.operands[0], node.As<View>());
    if (node.Is<ir::Gather>()) return id;
    for (NodeId& operand : node.operands) operand = Order(operand);
    return node.Is<ir::Concat>() ? Join(node.operands, node.As<ir::Concat>().rows) : Add(std::move(node));
  }

  // A rematerialized value that `view` cannot pass keeps its own order, and the kernel reads it as it lies.
  NodeId OrderThrough(NodeId value, const View& view) {
    if (b_[value].Is<ir::Concat>()) {
      if (const std::optional<NodeId> concat = ViewOperands(b_[value], view)) return Order(*concat);
    }
    if (!b_[value].Is<ir::Map>()) value = Order(value);
    Node node = b_[value];
    if (!node.Is<ir::Map>() || !node.rematerialized) return b_.Through(value, view);
    node.count = view.Count();
    for (NodeId& operand : node.operands) operand = Order(b_.Through(operand, view));
    return Add(std::move(node));
  }

  // A view of a concatenation as a concatenation of views, if it keeps the joined axis whole.
  std::optional<NodeId> ViewOperands(Node concat, const View& view) {
    const Size rows = concat.As<ir::Concat>().rows;
    Size inner = 0;
    for (const NodeId operand : concat.operands) inner = Gcd(inner, b_[operand].count / rows);
    const Size length = concat.count / rows / inner;
    const std::optional<View> split = Compose(view, View::Dense({rows, length, inner}));
    const View::Axis joined{length, inner};
    if (!split || split->offset != 0 || std::ranges::count(split->axes, joined) != 1) return std::nullopt;
    for (NodeId& operand : concat.operands) {
      const Size operand_length = b_[operand].count / rows / inner;
      View part = *split;
      for (View::Axis& axis : part.axes) {
        if (axis == joined) {
          axis.size = operand_length;
        } else if (axis.stride >= inner) {
          axis.stride = axis.stride / length * operand_length;
        }
      }
      operand = b_.Through(operand, part);
    }
    Size outer = 1;
    for (auto axis = split->axes.begin(); *axis != joined; ++axis) outer *= axis->size;
    return b_.Concat(concat.operands, outer, /*rematerialized=*/true);
  }

  // Operands that are made alike become one rematerialized value, of joined sources.
  NodeId Join(const std::vector<NodeId>& operands, const Size& rows) {
    if (std::ranges::none_of(operands, [&](NodeId id) { return IsRematerialized(id); }))
      return JoinSources(operands, rows);
    const auto is_alike = [&](NodeId id) { return AreAlike(b_[id], b_[operands[0]], rows); };
    if (!std::ranges::all_of(operands, is_alike)) return b_.Concat(operands, rows, /*rematerialized=*/true);
    Node joined = b_[operands[0]];
    for (size_t i = 0; i < joined.operands.size(); ++i) {
      std::vector<NodeId> inner_operands;
      for (const NodeId operand : operands) inner_operands.push_back(b_[operand].operands[i]);
      joined.operands[i] = Join(inner_operands, rows);
    }
    joined.count = 0;
    Size inner_rows = 0;
    for (const NodeId operand : operands) {
      joined.count += b_[operand].count;
      if (joined.Is<ir::Concat>()) inner_rows += b_[operand].As<ir::Concat>().rows;
    }
    if (joined.Is<ir::Concat>()) joined.op = ir::Concat{inner_rows};
    return Add(std::move(joined));
  }

  // Whether joining their operands, in so many rows, joins them.
  bool AreAlike(const Node& x, const Node& y, const Size& rows) const {
    const auto type = [&](NodeId operand) { return b_[operand].type; };
    if (!x.rematerialized || !y.rematerialized || x.rounded != y.rounded || x.op.index() != y.op.index() ||
        !std::ranges::equal(x.operands, y.operands, {}, type, type))
      return false;
    if (x.Is<ir::Map>()) return x.As<ir::Map>() == y.As<ir::Map>();
    if (!x.Is<ir::Concat>()) return false;
    const Size x_rows = x.As<ir::Concat>().rows, y_rows = y.As<ir::Concat>().rows;
    return x_rows % rows == 0 && std::ranges::equal(x.operands, y.operands, [&](NodeId a, NodeId b) {
             return b_[a].count / x_rows == b_[b].count / y_rows;
           });
  }

  // Where all operands repeat each element, as scales do, it is stored once.
  NodeId JoinSources(std::vector<NodeId> operands, const Size& rows) {
    Size count = 0, run = 0;
    for (const NodeId operand : operands) {
      const View* view = b_[operand].If<View>();
      const bool repeats = view && !view->axes.empty() && view->axes.back().Repeats();
      run = Gcd(run, Gcd(repeats ? view->axes.back().size : 1, b_[operand].count / rows));
      count += b_[operand].count;
    }
    const std::optional<NodeId> literal = b_.LiteralOf(operands[0]);
    if (literal && std::ranges::all_of(operands, [&](NodeId id) { return b_.LiteralOf(id) == literal; }))
      return b_.Repeat(*literal, count);
    if (const std::optional<NodeId> joined = JoinBroadcasts(operands, rows)) return *joined;
    for (NodeId& operand : operands) operand = b_.Through(operand, {{{b_[operand].count / run, run}}});
    NodeId joined = b_.Concat(operands, rows);
    if (run < kShortestRun && footprints_.Expands(joined))
      joined = b_.Concat(operands, rows, /*rematerialized=*/true);
    return b_.Broadcast(joined, {count / run, 1}, {count / run, run});
  }

  // Operands that repeat along the same axes are one broadcast, of their distinct elements end to end.
  std::optional<NodeId> JoinBroadcasts(std::vector<NodeId> operands, const Size& rows) {
    const Node first = b_[operands[0]];
    const auto is_alike = [&](NodeId id) {
      return b_[id].Is<View>() && b_[id].As<View>().axes == first.As<View>().axes;
    };
    if (!first.Is<View>() || !footprints_.Expands(operands[0]) || !std::ranges::all_of(operands, is_alike))
      return std::nullopt;
    const int64_t count = std::ssize(operands);
    for (NodeId& operand : operands)
      operand = b_.Through(b_[operand].operands[0], b_[operand].As<View>().Distinct());
    return b_.Transpose(Spread(b_.Concat(std::move(operands), 1), count, first.As<View>()),
                        {count, rows, first.count / rows}, {1, 0, 2});
  }

  // Repeats what `view` does, in each of so many copies of its distinct elements.
  NodeId Spread(NodeId distinct, int64_t copies, const View& view) {
    Sizes kept = {copies}, all = {copies};
    for (const View::Axis& axis : view.axes) {
      kept.push_back(axis.Repeats() ? 1 : axis.size);
      all.push_back(axis.size);
    }
    return b_.Broadcast(distinct, kept, all);
  }

  // Stores each element once, in the order in which it is read, unless that takes more memory.
  NodeId OrderSource(NodeId id) {
    const Node node = b_[id];
    if (!node.Is<ir::View, ir::Pad>()) return id;
    const NodeId source = node.operands[0];
    if (node.Is<ir::Pad>()) return footprints_.Expands(source) ? id : b_.Copy(id);
    const View &view = node.As<View>(), distinct = view.Distinct();
    const bool repeats = b_[source].Is<View>() && footprints_.Expands(source);
    if (distinct.Count() > b_[source].count || repeats) return id;
    const bool is_aligned = view.offset * StorageBits(node.type) % kLoadBits == 0;
    const bool is_run = distinct.Canonical().axes == View::Dense({distinct.Count()}).Canonical().axes;
    if (is_run && is_aligned && !b_[source].Is<ir::View, ir::Pad>()) return id;
    return Spread(b_.Copy(b_.Through(source, distinct)), 1, view);
  }

  Rewriter& b_;
  Footprints footprints_;
  const bool fusion_;
  std::map<std::pair<NodeId, bool>, NodeId> stored_;
  std::map<NodeId, NodeId> tables_;  // The constant of each gather that runs, before it was prepared.
};

}  // namespace

bool IsRematerialized(const Program& program, NodeId id) {
  while (program[id].Is<ir::View, ir::Pad>()) id = program[id].operands[0];
  return program[id].rematerialized;
}

Result<Program> StoreWeights(Program program, const PassContext& context) {
  std::optional<WeightStore> store;
  return Rewriter::Run(std::move(program), context.limits, [&](Rewriter& b, Node node) {
    if (!store) store.emplace(b, context.fusion);
    return store->Prepare(std::move(node));
  });
}

}  // namespace tosavk::compiler
