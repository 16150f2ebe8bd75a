#include <algorithm>
#include <bit>

#include "onnx/algebra/fan_in.h"
#include "onnx/algebra/integers.h"
#include "onnx/algebra/wide.h"

namespace tosavk::onnx {
namespace {

using enum DType;

// A level of a scan may have this many terms, and has blocks of at least this length.
constexpr int64_t kScannedTerms = 1 << 22, kShortestBlock = 8;

Number Neutral(Op op, DType type) {
  if (op == Op::kAdd || op == Op::kMul) return op == Op::kMul ? 1 : 0;
  return op == Op::kMaximum ? Lowest(type) : Highest(type);
}

Value ByHalving(Op op, Value x, int64_t axis) {
  if (const Size length = x.dim(axis); !length.IsFixed()) {
    const int64_t most = std::min<int64_t>(length.Most(), INT32_MAX);
    return ByHalving(op, Pad(x, axis, 0, most - length, Neutral(op, x.type())), axis);
  }
  const Size half = x.dim(axis) / 2;
  if (half == 0) return x;
  const Value pairs = Apply(op, Slice(x, axis, 0, half), Slice(x, axis, half, half));
  return ByHalving(op, Concat({pairs, Slice(x, axis, 2 * half, x.dim(axis) % 2)}, axis), axis);
}

// The same in a loop, so that float64's long arithmetic is compiled once. Each pass moves the terms that are
// left to the front.
Value ByHalvingInLoop(Op op, Value x, int64_t axis) {
  const Size length = x.dim(axis), half = (length + 1) / 2;
  const Number neutral = Neutral(op, x.type());
  const int passes = std::bit_width<uint64_t>(std::min<int64_t>(length.Most(), INT32_MAX) - 1);
  x = For(passes, Pad(x, axis, 0, 2 * half - length, neutral), [&](Value, Value terms) {
    const Value pairs = Apply(op, Slice(terms, axis, 0, half, 2), Slice(terms, axis, 1, half, 2));
    return Pad(pairs, axis, 0, half, neutral);
  });
  return Slice(x, axis, 0, 1);
}

Value ReduceAxis(Op op, Value x, int64_t axis) {
  const DType type = x.type();
  Builder& b = x.builder();
  if (x.count() == 0) return Fill(b, type, With(x.shape(), axis, 1), Neutral(op, type));
  if (Same(x.dim(axis), 1)) return x;
  if (type == kFp64 && !x.on_host() && !AlwaysAtMost(x.dim(axis), 2)) return ByHalvingInLoop(op, x, axis);
  // TOSA has no product of integers.
  if ((x.on_host() && b.IsSmall(type, x.count())) || type == kFp64 || (op == Op::kMul && !IsFloat(type)))
    return ByHalving(op, x, axis);
  if (Is64Bit(type)) return ReduceWide(op, x, axis);
  const Interval each = IntervalOf(x);
  const tosa::Attributes along{.axis = static_cast<int32_t>(axis)};
  if (op == Op::kMul) return b.Emit(Op::kReduceProduct, type, {x}, along);
  if (op == Op::kAdd) {
    const Value terms = !IsFloat(type) && StorageBits(type) < 32 ? Cast(x, kInt32) : x;
    const Value sum = Cast(b.Emit(Op::kReduceSum, terms.type(), {terms}, along), type);
    return IsFloat(type) ? sum : Within(sum, IntervalOf(Op::kMul, type, each, IntervalOf(x.dim(axis))));
  }
  if (type == kBool) return b.Emit(op == Op::kMaximum ? Op::kReduceAny : Op::kReduceAll, type, {x}, along);
  const Value ordered = ToSigned(x);
  const Value extreme =
      b.Emit(op == Op::kMaximum ? Op::kReduceMax : Op::kReduceMin, ordered.type(), {ordered}, along);
  return Within(FromSigned(extreme, type), each);
}

// The last `count` results of a scan of x [N, L, C], each as a reduction of its own. There may be no
// `segments`.
Value MaskedScan(Op op, Value x, Value segments, const Size& count) {
  const Size length = x.dim(1);
  const Value all = Iota(x.builder(), length);
  Value counts = Unsqueeze(all, 1) <= Slice(all, 0, length - count, count);
  if (segments)
    counts = counts & Equal(Unsqueeze(segments, 2), Unsqueeze(Slice(segments, 1, length - count, count), 1));
  return Squeeze(Reduce(op, Select(Unsqueeze(counts, -1), Unsqueeze(x, 2), Neutral(op, x.type())), {1}), 1);
}

Value BlockedScan(Op op, Value x, Value segments);

// The length of the blocks in which x [N, L, C] is scanned, a power of two. None if it needs no blocks.
std::optional<int64_t> BlockOf(Value x) {
  const int64_t length = Greatest(x.dim(1)), most = FanIn(x.count(), kScannedTerms, kShortestBlock);
  if (length <= most) return std::nullopt;
  // The root of the length is enough for two levels.
  const int64_t root = int64_t{1} << (std::bit_width<uint64_t>(length - 1) + 1) / 2;
  return std::min<int64_t>(std::bit_floor<uint64_t>(most), root);
}

// A scan, cut into B blocks.
struct Blocks {
  Value terms, segments;           // [N * B, block, C] and [N * B, block].
  Value last_results;              // Of the scan within each block: [N * B, results, C].
  Value carried, carried_segment;  // The scan just before each block, [N, B, C], and its segment, [N, B, 1].
};

Blocks CutIntoBlocks(Op op, Value x, Value segments, int64_t block, int64_t results) {
  const Size rows = x.dim(0), count = CeilDiv(x.dim(1), block), width = x.dim(2);
  const Number neutral = Neutral(op, x.type());
  const auto before = [&](Value y, const Number& fill) { return Slice(Pad(y, 1, 1, 0, fill), 1, 0, count); };
  Blocks blocks{.terms = Reshape(PadToBlocks(x, block, neutral), {rows * count, block, width})};
  Value last_segments;
  if (segments) {
    blocks.segments = Reshape(PadToBlocks(segments, block, INT32_MAX), {rows * count, block});
    last_segments = Reshape(Pick(blocks.segments, 1, block - 1), {rows, count});
    blocks.carried_segment = Unsqueeze(before(last_segments, 0), 2);
  }
  blocks.last_results = MaskedScan(op, blocks.terms, blocks.segments, results);
  const Value totals = Reshape(Pick(blocks.last_results, 1, results - 1), {rows, count, width});
  blocks.carried = before(BlockedScan(op, totals, last_segments), neutral);
  return blocks;
}

// Scans x [N, L, C] within blocks, and gives each block what the scan of their totals has before it.
Value BlockedScan(Op op, Value x, Value segments) {
  const std::optional<int64_t> block = BlockOf(x);
  if (!block) return MaskedScan(op, x, segments, x.dim(1));
  // A scan in segments is stored to be gathered from, so its totals need no kernel of their own.
  const Blocks blocks = CutIntoBlocks(op, x, segments, *block, segments ? *block : 1);
  const Shape cut = {x.dim(0), blocks.carried.dim(1), *block};
  Value carried = Unsqueeze(blocks.carried, 2);
  if (segments) {
    const Value goes_on = Equal(Reshape(blocks.segments, cut), blocks.carried_segment);
    carried = Select(Unsqueeze(goes_on, 3), carried, Neutral(op, x.type()));
  }
  const Value within = Reshape(segments ? blocks.last_results : MaskedScan(op, blocks.terms, {}, *block),
                               Join({cut, {x.dim(2)}}));
  return Slice(Reshape(Apply(op, carried, within), With(x.shape(), 1, cut[1] * *block)), 1, 0, x.dim(1));
}

}  // namespace

Value Reduce(Op op, Value x, const Integers& axes) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) x = ReduceAxis(op, x, x.Axis(*axis));
  return x;
}

Value Mean(Value x, const Integers& axes) {
  Size terms = 1;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::contains(axes, axis) || std::ranges::contains(axes, axis - x.rank()))
      terms *= x.dim(axis);
  }
  return IsFloat(x.type()) ? Sum(x, axes) / terms : IntegerMean(x, axes, terms);
}

Value ArgMax(Value x, int64_t axis) {
  axis = x.Axis(axis);
  Require(x.dim(axis) > 0, "an empty axis has no greatest element");
  Builder& b = x.builder();
  if (!x.known() && (IsFloat(x.type()) || StorageBits(x.type()) == 8) && x.type() != kBool &&
      x.type() != kFp64) {
    const Value first = b.Emit(Op::kArgMax, kInt32, {ToSigned(x)}, {.axis = static_cast<int32_t>(axis)});
    return Unsqueeze(Within(first, {0, IntervalOf(x.dim(axis)).high - 1}), axis);
  }
  Value wins = Equal(x, Reduce(Op::kMaximum, x, {axis}));
  if (IsFloat(x.type())) wins = wins | ~Equal(x, x);
  return Reduce(Op::kMinimum, Select(wins, Along(Iota(b, x.dim(axis)), axis, x.rank()), x.dim(axis)), {axis});
}

// After each step an element stands for twice as many before it.
Value Accumulate(Value x, int64_t axis, const Combine& combine) {
  const Size length = x.dim(axis);
  for (int64_t distance = 1; distance < IntervalOf(length).high; distance *= 2) {
    // The last steps leave the shorter axes of a class as they are.
    if (!AlwaysBelow(distance, length)) {
      const Value earlier = Slice(Pad(x, axis, distance, 0, 0), axis, 0, length);
      x = Select(Along(Iota(x.builder(), length), x.Axis(axis), x.rank()) >= distance, combine(earlier, x),
                 x);
      continue;
    }
    const Size rest = length - distance;
    x = Concat(
        {Slice(x, axis, 0, distance), combine(Slice(x, axis, 0, rest), Slice(x, axis, distance, rest))},
        axis);
  }
  return x;
}

Value Cumulative(Op op, Value x, int64_t axis) {
  axis = x.Axis(axis);
  if (x.on_host()) return Accumulate(x, axis, [op](Value a, Value b) { return Apply(op, a, b); });
  const Shape rows = {Product(x.shape(), 0, axis), x.dim(axis), Product(x.shape(), axis + 1)};
  return Reshape(BlockedScan(op, Reshape(x, rows), {}), x.shape());
}

Value ReduceSegments(Op op, Value x, Value segments, Value ends) {
  const std::optional<int64_t> block = BlockOf(x);
  if (!block || Greatest(ends.dim(1)) >= Greatest(x.dim(1)))
    return Gather(BlockedScan(op, x, segments), ends);
  // With fewer segments than terms, the scan is finished only where they end.
  const Blocks blocks = CutIntoBlocks(op, x, segments, *block, 1);
  const Size rows = x.dim(0), count = blocks.carried.dim(1);
  const Value last =
      Min(Apply(Op::kArithmeticRightShift, ends, std::countr_zero<uint64_t>(*block)), count - 1);
  const Value own = Unsqueeze(Iota(x.builder(), ends.dim(1)), 1);
  const Value is_own = Equal(Gather(Reshape(blocks.segments, {rows, count, *block}), last), own);
  const Value terms = Reshape(Gather(Reshape(blocks.terms, {rows, count, *block * x.dim(2)}), last),
                              Join({is_own.shape(), {x.dim(2)}}));
  const Number neutral = Neutral(op, x.type());
  const Value goes_on = Equal(Gather(blocks.carried_segment, last), own);
  const Value carried = Select(goes_on, Gather(blocks.carried, last), neutral);
  return Apply(op, carried, Squeeze(Reduce(op, Select(Unsqueeze(is_own, 3), terms, neutral), {2}), 2));
}

}  // namespace tosavk::onnx
