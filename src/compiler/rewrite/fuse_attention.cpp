// The softmax is matched as it is spelled everywhere: exp(s - max(s)) times the reciprocal of its sum, with
// either of the two guards that exporters use against rows that are wholly masked, or with a sink: a further
// score of each row, which counts only in the maximum and the sum.
#include <algorithm>
#include <cmath>

#include "compiler/cost/model.h"
#include "compiler/ir/attention.h"
#include "compiler/rewrite/mask_limits.h"
#include "compiler/rewrite/rewrite.h"
#include "tosa/elements.h"

namespace tosavk::compiler {
namespace {

using enum ScalarOp;

// Masks and biases. With more, the kernel might not find arguments for all.
constexpr int kMostSideTensors = 2;
// Scores grow with the square of the length. Past this size, it is worth so many times the time not to store
// them.
constexpr double kManyScoreBytes = 64 << 20, kWorthOfMemory = 4;

class Matcher {
 public:
  Matcher(const Rewriter& b, const Contraction& context)
      : b_(b), rows_(context.batch * context.m), keys_(context.k) {}

  Blanks blanks = Blanks::kNone;
  std::vector<NodeId> chain;  // The first product, and then each map up to the scores.
  std::optional<NodeId> sinks;

  bool Match(NodeId weights) {
    weights = BehindNanGuard(BehindCasts(weights));
    if (!Is(weights, kMul, readers_)) return false;
    for (const size_t side : {0, 1}) {
      const NodeId powers = In(weights, side);
      const std::optional<NodeId> share = OneForEachRow(In(weights, 1 - side));
      if (Is(powers, kExp, 2) && Is(In(powers, 0), kSub, 1) && share && Is(*share, kReciprocal, 1))
        return MatchSoftmax(powers, In(*share, 0));
    }
    return false;
  }

 private:
  NodeId In(NodeId id, size_t i) const { return b_[id].operands[i]; }
  bool IsOwn(NodeId id, uint32_t readers) const {
    return b_.Uses(id) == readers && !b_[id].IsStatic() && b_[id].predicate == b_.scope.predicate;
  }
  bool Is(NodeId id, ScalarOp op, uint32_t readers) const { return b_[id].Applies(op) && IsOwn(id, readers); }

  std::optional<double> NumberOf(NodeId id) const {
    const std::optional<NodeId> literal = b_.LiteralOf(id);
    if (!literal) return std::nullopt;
    return tosa::Decode(b_[id].type, b_[*literal].As<ir::Literal>().bits);
  }

  // An 8-bit float would change the weights too much to be left out.
  NodeId BehindCasts(NodeId id) {
    for (; Is(id, kToFloat, readers_) && StorageBits(b_[id].type) >= 16; id = In(id, 0)) readers_ = 1;
    return id;
  }

  // select(!(w == w), 0, w)
  NodeId BehindNanGuard(NodeId id) {
    if (!Is(id, kSelect, 1) || !b_.IsZero(In(id, 1)) || !Is(In(id, 0), kNot, 1)) return id;
    const NodeId weights = In(id, 2), test = In(In(id, 0), 0);
    if (!Is(test, kEqual, 1) || b_[test].operands != std::vector{weights, weights}) return id;
    blanks = Blanks::kNotNumbers;
    readers_ = 3;
    return BehindCasts(weights);
  }

  std::optional<NodeId> OneForEachRow(NodeId id) const {
    const View* view = b_[id].If<View>();
    const bool spreads =
        view && IsOwn(id, 1) && *view == View::Broadcast({rows_, 1}, {rows_, keys_}).Canonical();
    return spreads && Same(b_[In(id, 0)].count, rows_) ? std::optional(In(id, 0)) : std::nullopt;
  }

  // Takes off a maximum with a number, and gives that.
  std::optional<double> TakeFloor(NodeId& id) const {
    if (!Is(id, kMaximum, 1) || b_[id].As<ir::Map>().immediates[1] != 0) return std::nullopt;
    const std::optional<double> floor = NumberOf(In(id, 1));
    if (floor) id = In(id, 0);
    return floor;
  }

  bool Reduces(NodeId id, Combiner combiner, NodeId terms) const {
    return b_[id].Is<ir::Reduce>() && IsOwn(id, 1) && b_[id].reduction()->combiner == combiner &&
           b_[id].reduction()->domain == Domain{rows_, keys_, 1} && b_[id].operands == std::vector{terms};
  }

  // Takes them off max(peak, sinks) and sum + exp(sinks - that).
  void TakeSinks(NodeId& peak, NodeId& sum) {
    if (!Is(peak, kMaximum, 2) || b_[peak].type != DType::kFp32 || !Is(sum, kAdd, 1)) return;
    const NodeId power = In(sum, 1);
    if (!Is(power, kExp, 1) || !Is(In(power, 0), kSub, 1) ||
        b_[In(power, 0)].operands != std::vector{In(peak, 1), peak})
      return;
    sinks = In(peak, 1);
    peak = In(peak, 0);
    sum = In(sum, 0);
  }

  bool MatchSoftmax(NodeId powers, NodeId sum) {
    const NodeId scores = In(In(powers, 0), 0);
    std::optional<NodeId> peak = OneForEachRow(In(In(powers, 0), 1));
    if (!peak) return false;
    TakeSinks(*peak, sum);
    const std::optional<double> least_peak = TakeFloor(*peak), least_sum = TakeFloor(sum);
    if (least_peak || least_sum) {
      const DType type = b_[scores].type;
      const double lowest = tosa::Decode(type, IdentityOf(Combiner::kMax, type) - 1);
      // The sum is at least one unless it is zero.
      if (sinks || least_peak != lowest || !least_sum || !(*least_sum >= 0.25 && *least_sum <= 1))
        return false;
      if (blanks == Blanks::kNone) blanks = Blanks::kMasked;
    }
    return Reduces(sum, Combiner::kSum, powers) && Reduces(*peak, Combiner::kMax, scores) &&
           FindProduct(scores, 2, 0, 0);
  }

  bool FindProduct(NodeId id, uint32_t readers, int maps, int sides) {
    const Node& node = b_[id];
    if (!IsOwn(id, readers) || !IsFloat(node.type)) return false;
    bool found = node.Is<Contraction>() && Same(node.As<Contraction>().n, keys_);
    if (node.Is<ir::Map>() && maps < kMostScoreMaps) {
      sides +=
          static_cast<int>(std::ranges::count_if(node.operands, [&](NodeId x) { return !b_.LiteralOf(x); })) -
          1;
      found = sides <= kMostSideTensors && std::ranges::any_of(node.operands, [&](NodeId x) {
                return FindProduct(x, 1, maps + 1, sides);
              });
    }
    if (found) chain.push_back(id);
    return found;
  }

  const Rewriter& b_;
  const Size rows_, keys_;
  uint32_t readers_ = 1;  // Those that the weights must have, as far as they are matched.
};

// Without matrix units one kernel may be slower than three, above all where those three have them.
bool Pays(const FixedContraction& scores, const FixedContraction& context, CostModel& costs) {
  const auto load = [](DType type) { return Work{.loads = 1, .bytes = StorageBits(type) / 8.0}; };
  const Work factor = load(scores.operand), weight = load(context.operand);
  const Choice fused =
      costs.Choose(AttentionWorkload{scores, context, factor, weight, {}, false, /*may_split=*/true});
  if (std::isinf(fused.cycles)) return false;
  if (std::get<AttentionConfig>(fused.config).UsesMatrix()) return true;
  constexpr double kSoftmaxInstructions = 14;
  const auto count = static_cast<double>(CountOf({scores.batch, scores.m, scores.n}));
  const RowWorkload softmax{{.work = {kSoftmaxInstructions * count, count, weight.bytes * count},
                             .bytes = 2 * weight.bytes * count,
                             .widest = 4},
                            {scores.batch * scores.m, scores.n, 1},
                            /*rounds=*/2,
                            /*passes=*/3};
  const double unfused = costs.Choose(ProductWorkload{scores, factor, factor, {}, true}).cycles +
                         costs.Choose(softmax).cycles +
                         costs.Choose(ProductWorkload{context, weight, weight, {}, true}).cycles;
  return fused.cycles <= unfused * (weight.bytes * count > kManyScoreBytes ? kWorthOfMemory : 1);
}

NodeId Fuse(Rewriter& b, Node node, CostModel& costs) {
  const auto* product = node.If<Contraction>();
  if (!product || !IsFloat(product->operand) || StorageBits(product->operand) < 16)
    return b.Add(std::move(node));
  const Contraction context = *product;
  Matcher matcher(b, context);
  if (!matcher.Match(node.operands[0])) return b.Add(std::move(node));
  Node first = b[matcher.chain[0]];
  const Contraction shape = first.As<Contraction>();
  // The kernel holds a head in registers.
  if (!Same(shape.batch, context.batch) || !shape.k.IsFixed() || !context.n.IsFixed() ||
      !Pays(TypicalScores(shape), Typical(context), costs))
    return b.Add(std::move(node));

  first.op = ir::Scores{shape};
  NodeId scores = b.Add(std::move(first));
  for (size_t i = 1; i < matcher.chain.size(); ++i) {
    Node map = b[matcher.chain[i]];
    std::ranges::replace(map.operands, matcher.chain[i - 1], scores);
    scores = b.Add(std::move(map));
  }
  node.op = ir::Attend{context, matcher.blanks};
  node.operands[0] = scores;
  if (const std::optional<Mask> mask = MaskOf(b.program(), scores))
    std::ranges::copy(LimitsOf(b, *mask, shape), std::back_inserter(node.operands));
  if (matcher.sinks) node.operands.push_back(*matcher.sinks);
  return b.Add(std::move(node));
}

}  // namespace

Result<Program> FuseAttention(Program program, const PassContext& context) {
  return Rewriter::Run(std::move(program), context.limits,
                       [&](Rewriter& b, Node node) { return Fuse(b, std::move(node), context.costs); });
}

}  // namespace tosavk::compiler
