// Between the two products of attention lies a matrix whose rows are as long as the sequence. If that
// is odd, no row starts on a vector, and three kernels crawl. So the chain is computed on longer rows
// instead, with the surplus kept out of each sum.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "compiler/ir/builder.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

constexpr int64_t kRowMultiple = 8;
constexpr int64_t kShortestRow = 4 * kRowMultiple;  // The surplus of a shorter one costs more than it gains.
constexpr size_t kMaxNodes = 64;

class Lengthener {
 public:
  Lengthener(Rewriter& b, const Size& rows, const Size& length)
      : b_(b), rows_(rows), length_(length), padded_(RoundUp(length, kRowMultiple)) {}

  // `id` on longer rows, with the identity of `combiner` in the surplus.
  NodeId Masked(NodeId id, Combiner combiner) {
    const NodeId longer = Read(id);
    const NodeId column = b_.Broadcast(b_.Iota(padded_), {1, padded_}, {rows_, padded_});
    const NodeId inside = b_.Map(ScalarOp::kGreater, DType::kBool, {b_.Int(length_), column});
    const DType type = b_[id].type;
    // Later uses take this one too, so that only one form is ever stored.
    return done_[id] = b_.Map(ScalarOp::kSelect, type,
                              {inside, longer, b_.Literal(type, IdentityOf(combiner, type))});
  }

  NodeId PadWithZeros(NodeId id, const Size& inner) { return b_.Lengthen(id, length_, padded_, inner); }

  Size padded() const { return padded_; }

  // The chain must start at a product, which can write longer rows at no cost. And the old chain must die:
  // its sums, taken in another order, would give a tensor two values.
  bool Pays() {
    return found_product_ && done_.size() <= kMaxNodes &&
           std::ranges::all_of(replaced_, [&](NodeId id) { return reads_[id] == b_.Uses(id); });
  }

 private:
  NodeId Read(NodeId id) {
    ++reads_[id];
    return Lengthen(id);
  }

  // A value of full size gets longer rows. One with an element to a row is computed from such values.
  NodeId Lengthen(NodeId id) {
    if (const auto entry = done_.find(id); entry != done_.end()) return entry->second;
    done_[id] = id;
    const Node node = b_[id];
    const std::string_view origin = std::exchange(b_.scope.origin, node.origin);
    const bool follows =
        done_.size() <= kMaxNodes && (node.IsStatic() || node.predicate == b_.scope.predicate);
    const std::optional<NodeId> anew = follows ? Recompute(node) : std::nullopt;
    if (anew && (node.Is<ir::Reduce, Contraction>() || ReadsReplaced(node))) replaced_.insert(id);
    const NodeId result = anew ? *anew : node.count == rows_ ? id : PadWithZeros(id, 1);
    b_.scope.origin = origin;
    return done_[id] = result;
  }

  bool ReadsReplaced(const Node& node) const {
    return std::ranges::any_of(node.operands, [&](NodeId id) { return replaced_.contains(id); });
  }

  std::optional<NodeId> Recompute(Node node) {
    const bool full = node.count != rows_;
    if (const View* view = node.If<View>()) {
      const NodeId source = node.operands[0];
      if (Same(b_[source].count, 1) && node.IsStatic())
        return b_.Repeat(source, full ? rows_ * padded_ : rows_);
      if (*view != View::Broadcast({rows_, 1}, {rows_, length_}).Canonical() ||
          !Same(b_[source].count, rows_))
        return std::nullopt;
      return b_.Broadcast(Read(source), {rows_, 1}, {rows_, padded_});
    }
    if (node.IsStatic()) return std::nullopt;
    if (node.Is<ir::Map>()) {
      // Oldest first, since fusion goes by the order of nodes.
      for (const NodeId operand : std::set(node.operands.begin(), node.operands.end())) Lengthen(operand);
      // Such as a mask, which other layers may read too.
      if (!ReadsReplaced(node)) return std::nullopt;
      for (NodeId& operand : node.operands) operand = Read(operand);
      return b_.Map(node.As<ir::Map>(), node.type, node.operands, node.rounded);
    }
    if (node.Is<ir::Reduce>() && node.reduction()->domain == Domain{rows_, length_, 1}) {
      const Combiner combiner = node.reduction()->combiner;
      const NodeId terms = Masked(node.operands[0], combiner);
      return b_.Reduce(combiner, node.type, {terms}, {rows_, padded_, 1});
    }
    if (!node.Is<Contraction>() || !full || !Same(node.As<Contraction>().n, length_)) return std::nullopt;
    Contraction longer = node.As<Contraction>();
    longer.n = padded_;
    found_product_ = true;
    return b_.Contract(node.operands[0], PadWithZeros(node.operands[1], longer.k), longer);
  }

  Rewriter& b_;
  const Size rows_, length_, padded_;
  std::map<NodeId, NodeId> done_;
  std::map<NodeId, uint32_t> reads_;  // By nodes that are computed anew.
  std::set<NodeId> replaced_;         // Sums that are computed anew, and all that is from them.
  bool found_product_ = false;
};

NodeId Align(Rewriter& b, Node node) {
  const auto* c = node.If<Contraction>();
  if (!c || Divides(kRowMultiple, c->k) || c->k.Typical() < kShortestRow || Same(c->m, 1))
    return b.Add(std::move(node));
  Lengthener lengthener(b, c->batch * c->m, c->k);
  const NodeId left = lengthener.Masked(node.operands[0], Combiner::kSum);
  if (!lengthener.Pays()) return b.Add(std::move(node));
  Contraction longer = *c;
  longer.k = lengthener.padded();
  return b.Contract(left, lengthener.PadWithZeros(node.operands[1], 1), longer);
}

}  // namespace

Result<Program> AlignRows(Program program, const PassContext& context) {
  return Rewriter::Run(std::move(program), context.limits, Align);
}

}  // namespace tosavk::compiler
