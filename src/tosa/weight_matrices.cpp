// From each operand that may be a weight, walks back to constants through the operators that only move
// elements, and follows the summed axis on the way. Blocks along any axis would give the weight back, but
// only those along that one let a kernel load a scale once for many terms.
#include "tosa/weight_matrices.h"

#include <algorithm>
#include <optional>
#include <set>

namespace tosavk::tosa {
namespace {

constexpr int64_t kUsualBlock = 32, kShortestBlock = 16, kLongestFourBitBlock = 64;
constexpr int64_t kLeastWeights = 4096;
// For convolutions and unusual blocks, which kernels read more slowly.
constexpr int64_t kLeastSlowWeights = 1 << 16;
// A shorter table, as of positions, saves little and is added to everything.
constexpr int64_t kLeastTableRows = 8192;

// A value, and the terms of its sums: so many, which lie `stride` elements apart.
struct Summed {
  ValueId id;
  int64_t terms, stride;
};

// None unless both are fixed, as they are for a weight. So no guard is needed.
std::optional<Summed> SumOf(ValueId id, const Size& terms, const Size& stride) {
  if (!terms.IsFixed() || !stride.IsFixed()) return std::nullopt;
  return Summed{id, terms.Pin(), stride.Pin()};
}

Size StrideOf(const Shape& shape, size_t axis) { return Product(std::span(shape).subspan(axis + 1)); }

// The longest even divisor up to the usual one, or else the shortest that will do. `terms` is at least
// kShortestBlock.
int64_t BlockFor(int64_t terms) {
  for (int64_t block = kUsualBlock; block >= kShortestBlock; block -= 2) {
    if (terms % block == 0) return block;
  }
  int64_t block = kShortestBlock;
  while (terms % block != 0) ++block;
  return block;
}

class Finder {
 public:
  explicit Finder(const Graph& graph) : graph_(graph) {
    for (const Block& block : graph.blocks) {
      for (const Operator& op : block.operators) {
        if (op.outputs.size() == 1) producers_[op.outputs[0]] = &op;
      }
    }
  }

  // The first reader decides, and a product's blocks matter most.
  std::map<ValueId, WeightMatrix> Run() && {
    std::vector<std::optional<Summed>> factors, kernels, tables;
    for (const auto& [result, op] : producers_) {
      const auto last_axis = [&](ValueId id) { return SumOf(id, ShapeOf(id).back(), 1); };
      if (op->op == Op::kMatMul) {
        const Shape& right = ShapeOf(op->inputs[1]);
        factors.insert(factors.end(), {SumOf(op->inputs[1], right[1], right[2]), last_axis(op->inputs[0])});
      } else if (op->op == Op::kConv2d || op->op == Op::kConv3d || op->op == Op::kTransposeConv2d) {
        kernels.push_back(last_axis(op->inputs[1]));
      } else if (op->op == Op::kGather && ShapeOf(op->inputs[0])[1].Least() >= kLeastTableRows) {
        tables.push_back(last_axis(op->inputs[0]));
      }
    }
    Trace(std::move(factors), /*convolves=*/false);
    Trace(std::move(kernels), /*convolves=*/true);
    Trace(std::move(tables), /*convolves=*/false);
    return std::move(found_);
  }

 private:
  const Shape& ShapeOf(ValueId id) const { return graph_.values[id].shape; }

  void Trace(std::vector<std::optional<Summed>> pending, bool convolves) {
    std::set<ValueId> seen;
    for (size_t i = 0; i < pending.size(); ++i) {
      if (!pending[i]) continue;
      const Summed sum = *pending[i];
      const Value& value = graph_.values[sum.id];
      if (!IsFloat(value.type) || StorageBits(value.type) < 16 || sum.terms < kShortestBlock ||
          !seen.insert(sum.id).second)
        continue;
      if (!value.data.empty()) Consider(sum, convolves);
      if (!producers_.contains(sum.id)) continue;
      const Operator& op = *producers_[sum.id];
      for (const ValueId input : op.inputs) pending.push_back(Through(op, input, sum));
    }
  }

  // The terms in an input of the operator that gives `sum`, if it only moves them.
  std::optional<Summed> Through(const Operator& op, ValueId input, const Summed& sum) const {
    const Summed unmoved{input, sum.terms, sum.stride};
    if (op.op == Op::kReshape || op.op == Op::kIdentity || op.op == Op::kCast) return unmoved;
    constexpr Op kMoves[] = {Op::kConcat, Op::kGather, Op::kReverse, Op::kSlice, Op::kTile, Op::kTranspose};
    if (!std::ranges::contains(kMoves, op.op) || !IsFloat(graph_.values[input].type)) return std::nullopt;

    const Shape &from = ShapeOf(input), &to = ShapeOf(sum.id);
    size_t axis = 0;
    while (!StrideOf(to, axis).IsFixed() || StrideOf(to, axis) > sum.stride) ++axis;
    const int64_t step = sum.stride / StrideOf(to, axis).Pin();
    if (op.op == Op::kGather && axis != 2) return std::nullopt;
    if (op.op == Op::kTranspose) {
      std::vector<int32_t> order = op.attributes.perms;
      std::erase_if(order, [&](int32_t moved) { return Same(from[moved], 1); });
      if (std::ranges::is_sorted(order)) return unmoved;
      axis = op.attributes.perms[axis];
    }
    if (!Divides(step, from[axis])) return std::nullopt;
    // An axis may hold several sums, as an expert holds its rows, or only part of one.
    const Size along = from[axis] / step;
    return SumOf(input, Divides(sum.terms, along) ? sum.terms : along, step * StrideOf(from, axis));
  }

  void Consider(const Summed& sum, bool convolves) {
    const int64_t count = Count(ShapeOf(sum.id)).Pin(), block = BlockFor(sum.terms);
    if (count < (convolves || block != kUsualBlock ? kLeastSlowWeights : kLeastWeights)) return;
    // Four bits lie in pairs, and are too coarse for long blocks or for the few weights of a convolution.
    const bool allows_four_bits = !convolves && block % 2 == 0 && block <= kLongestFourBitBlock;
    found_.try_emplace(sum.id, count / sum.terms / sum.stride, sum.terms, sum.stride, block,
                       allows_four_bits);
  }

  const Graph& graph_;
  std::map<ValueId, const Operator*> producers_;
  std::map<ValueId, WeightMatrix> found_;
};

}  // namespace

std::map<ValueId, WeightMatrix> FindWeightMatrices(const Graph& graph) { return Finder(graph).Run(); }

}  // namespace tosavk::tosa
