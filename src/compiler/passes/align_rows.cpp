// Between the two products of attention lies a matrix whose rows are as long as the sequence. If that
// is odd, no row starts on a vector, and three kernels crawl. So the chain is computed again on
// longer rows, with the surplus kept out of each sum.
#include <map>
#include <set>

#include "base/arithmetic.h"
#include "base/result.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"

namespace tosavk::compiler {
namespace {

constexpr int64_t kRowMultiple = 8;
constexpr size_t kMaxNodes = 64;

class Lengthener {
 public:
  Lengthener(Builder& b, int64_t rows, int64_t length)
      : b_(b), rows_(rows), length_(length), padded_(RoundUp(length, kRowMultiple)) {}

  // `id` on longer rows, with the identity of `combiner` in the surplus.
  NodeId Masked(NodeId id, Combiner combiner) {
    const NodeId longer = Lengthen(id);
    const NodeId inside = b_.Map(Format("$0 < {}", length_), DType::kBool,
                                 {b_.Broadcast(b_.Iota(padded_), {1, padded_}, {rows_, padded_})});
    const DType type = b_[id].type;
    // Later uses take this one too, so that only one form is ever stored.
    return done_[id] = b_.Map(std::string(kSelect), type,
                              {inside, longer, b_.Literal(type, IdentityOf(combiner, type))});
  }

  NodeId PadWithZeros(NodeId id, int64_t inner) {
    return b_.Pad(id, {{b_[id].count / length_ / inner}, {length_, 0, padded_ - length_}, {inner}},
                  b_.Literal(b_[id].type, 0));
  }

  int64_t padded() const { return padded_; }
  // Whether the chain starts at a product, which can write longer rows at no cost.
  bool pays() const { return found_product_ && done_.size() <= kMaxNodes; }

 private:
  // A value of full size gets longer rows. One with an element to a row is computed from such values.
  NodeId Lengthen(NodeId id) {
    if (const auto entry = done_.find(id); entry != done_.end()) return entry->second;
    done_[id] = id;
    Node node = b_[id];
    const bool full = node.count != rows_;
    const Builder::Scope scope = b_.scope;
    b_.scope.origin = node.origin;
    NodeId result = full ? PadWithZeros(id, 1) : id;
    if (done_.size() > kMaxNodes) {
      // Given up.
    } else if (node.kind == Kind::kView && b_[node.operands[0]].count == 1) {
      result = b_.Repeat(node.operands[0], full ? rows_ * padded_ : rows_);
    } else if (node.kind == Kind::kView &&
               node.view == View::Broadcast({rows_, 1}, {rows_, length_}).Canonical() &&
               b_[node.operands[0]].count == rows_) {
      result = b_.Broadcast(Lengthen(node.operands[0]), {rows_, 1}, {rows_, padded_});
    } else if (node.kind == Kind::kMap && !node.IsStatic()) {
      // Oldest first, since fusion goes by the order of nodes.
      for (const NodeId operand : std::set(node.operands.begin(), node.operands.end())) Lengthen(operand);
      for (NodeId& operand : node.operands) operand = Lengthen(operand);
      result = b_.Map(node.expression, node.type, node.operands, node.rounds);
    } else if (node.kind == Kind::kReduce && node.operands.size() == 1 &&
               node.domain == Domain{rows_, length_, 1}) {
      result = b_.Reduce(node.kind, node.combiner, node.type, {Masked(node.operands[0], node.combiner)},
                         {rows_, padded_, 1});
    } else if (node.kind == Kind::kContract && full && node.contraction.n == length_) {
      found_product_ = true;
      node.contraction.n = padded_;
      result =
          b_.Contract(node.operands[0], PadWithZeros(node.operands[1], node.contraction.k), node.contraction);
    }
    b_.scope = scope;
    return done_[id] = result;
  }

  Builder& b_;
  const int64_t rows_, length_, padded_;
  std::map<NodeId, NodeId> done_;
  bool found_product_ = false;
};

}  // namespace

Result<Program> AlignRows(Program program, const DeviceCaps&, const Options& options) {
  return Rewrite(std::move(program), options.limits, [&](Builder& b, Node node, uint32_t) {
    Contraction& c = node.contraction;
    if (node.kind != Kind::kContract || c.k % kRowMultiple == 0 || c.k < 4 * kRowMultiple || c.m == 1)
      return b.Add(std::move(node));
    Lengthener lengthener(b, c.batch * c.m, c.k);
    const NodeId left = lengthener.Masked(node.operands[0], Combiner::kSum);
    if (lengthener.pays()) {
      node.operands = {left, lengthener.PadWithZeros(node.operands[1], 1)};
      c.k = lengthener.padded();
    }
    return b.Add(std::move(node));
  });
}

}  // namespace tosavk::compiler
