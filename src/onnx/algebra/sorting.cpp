// Sorting, which TOSA lacks. An element's rank is the number of those that precede it, and a count is a
// reduction, into which the compiler fuses the comparisons. So each of these steps takes a kernel or a few:
//
// - A short row compares all its pairs.
// - A long row sorts short runs in that way, and merges many runs at a time. An element finds by binary
//   search how many precede it in each run.
// - The first few of a long row lie in as many of its blocks, namely those whose best elements come first.
//   That leaves two shorter problems: to choose the blocks, and to choose among their elements.
//
// Every step is stable, so ties need no second key.
#include <algorithm>
#include <bit>
#include <cmath>

#include "onnx/algebra/fan_in.h"
#include "onnx/algebra/functions.h"
#include "onnx/algebra/interval.h"

namespace tosavk::onnx {
namespace {

using enum DType;

// Rows are counted whole if that takes this many comparisons, or if they are this short.
constexpr int64_t kComparisons = 1 << 24, kLongestCounted = 256;
// The time of a search, and of the dispatches of a level of merges, in comparisons: roughly that of an H200.
constexpr double kSearchCost = 6.5, kLevelCost = 9e6;
// A search of a long run takes two kernels, which store an int32 for each between them.
constexpr int64_t kMostSearches = 1 << 24;
// Shorter blocks would leave too many candidates.
constexpr int64_t kShortestBlock = 4;

Value OnHost(Value keys, bool descending) {
  const int64_t length = keys.dim(1).Pin(), count = keys.count().Pin();
  keys.builder().Spend(count * std::bit_width<uint64_t>(length));
  Integers order = Between(0, count);
  for (auto row = order.begin(); row != order.end(); row += length) {
    std::stable_sort(row, row + length, [&](int64_t a, int64_t b) {
      const Number low = keys.At(descending ? b : a), high = keys.At(descending ? a : b);
      return low < high || (high.IsNan() && !low.IsNan());
    });
  }
  return keys.builder().Generate(kInt32, keys.shape(), [&](int64_t i) { return order[i] % length; });
}

// What sorts behind all of `keys`, if it starts behind them.
Number LastKey(Value keys, bool descending) {
  return descending ? IntervalOf(keys).low : IsFloat(keys.type()) ? kNan : IntervalOf(keys).high;
}

// They are inside already, but only this shows the compiler that they need no check.
Value Inside(Value positions, const Size& size) { return Min(positions, size - 1); }

// Of x [N, K] at positions [N, W].
Value At(Value x, Value positions) { return Squeeze(Gather(Unsqueeze(x, 2), positions), 2); }

// Whether a key is below another, given whether it wins a tie. False if either is a NaN.
Value IsBelow(Value a, Value b, Value wins_tie) {
  if (b.type() == kInt32 && IntervalOf(b).high < INT32_MAX) return a < Select(wins_tie, b + 1, b);
  return Select(wins_tie, a <= b, a < b);
}

Value ByCounting(Value keys, const Size& count, bool descending) {
  Builder& b = keys.builder();
  const Value own = Iota(b, keys.dim(1)), other = Unsqueeze(own, 1), wins_tie = other < own;
  // Expanded first, or the tests for NaN would take a kernel of their own.
  const Shape pairs = {keys.dim(0), keys.dim(1), keys.dim(1)};
  const Value low = Expand(Unsqueeze(keys, descending ? 1 : 2), pairs),
              high = Expand(Unsqueeze(keys, descending ? 2 : 1), pairs);
  Value precedes = IsBelow(low, high, wins_tie);
  if (IsFloat(keys.type())) precedes = Select(Equal(high, high), precedes, wins_tie | Equal(low, low));
  const Value ranks = Reshape(Sum(Cast(precedes, kInt32), {1}), {keys.dim(0), keys.dim(1), 1});
  // Looking for each rank takes one kernel, where a scatter takes two.
  const Value found = Reduce(Op::kMaximum, Select(Equal(ranks, Iota(b, count)), other, 0), {1});
  return Squeeze(found, 1);
}

// How many of each sorted run [N, R, L] are below each of keys [N, R, R, L], none of which is a NaN.
Value Search(Value runs, Value keys, Value wins_tie) {
  const Value rows = Reshape(runs, {runs.dim(0) * runs.dim(1), runs.dim(2)});
  const auto is_below = [&](Value at) {
    const Value found =
        at.rank() == 0 ? Unsqueeze(Slice(runs, 2, at.At(0).ToSize(), 1), 3)
                       : Reshape(At(rows, Reshape(at, {rows.dim(0), Product(at.shape(), 2)})), at.shape());
    return IsBelow(found, keys, wins_tie);
  };
  Value first = keys.builder().Scalar(kInt32, 0);
  for (int64_t left = runs.dim(2).Pin(); left > 1; left -= left / 2) {
    const Value middle = first + left / 2;
    first = Select(is_below(middle), middle, first);
  }
  return first + Cast(is_below(first), kInt32);
}

// The rank of each element of the sorted runs [N, R, L] in their merge, as [N, R * L].
Value MergedRanks(Value runs) {
  Builder& b = runs.builder();
  const Size count = runs.dim(1), length = runs.dim(2);
  // The axes of the searches: the row, the run that is searched, and the run and position of the key.
  const Value sought = Expand(Unsqueeze(runs, 1), {runs.dim(0), count, count, length});
  const Value own = Unsqueeze(Iota(b, count), 1), other = Unsqueeze(own, 1), is_earlier = other < own;
  Value below;
  if (IsFloat(runs.type())) {
    // A NaN follows all of an earlier run, and the numbers of a later one.
    const Value is_nan = IsNan(sought);
    below = Search(runs, Select(is_nan, kInfinity, sought), is_earlier | is_nan);
    below = Select(is_earlier & is_nan, length, below);
  } else {
    below = Search(runs, sought, is_earlier);
  }
  below = Select(Equal(other, own), Iota(b, length), below);
  return Reshape(Sum(below, {1}), {runs.dim(0), count * length});
}

// Each of the levels merges `fan_in` runs. The last takes all that are left, whose number may be symbolic.
struct Merges {
  int64_t run, levels, fan_in;
  int64_t longest;  // The runs of the last level.
};

Merges CheapestMerges(Value keys) {
  constexpr int64_t kMostFanIn = 256;
  const int64_t count = Greatest(keys.count()), length = Greatest(keys.dim(1));
  const double rows = static_cast<double>(count) / static_cast<double>(length);
  Merges best{};
  double least = INFINITY;
  for (int64_t run = 2; run <= FanIn(count, kComparisons, kLongestCounted); run *= 2) {
    for (int64_t fan_in = 2; fan_in <= kMostFanIn; ++fan_in) {
      int64_t levels = 1, longest = run;
      for (; longest * fan_in < length; longest *= fan_in) ++levels;
      const int64_t last = CeilDiv(length, longest);
      const double padded = rows * static_cast<double>(last * longest);
      const double searches = padded * static_cast<double>((levels - 1) * fan_in + last);
      const double cost = padded * static_cast<double>(run) + searches * kSearchCost +
                          static_cast<double>(levels) * kLevelCost;
      if (cost >= least || (fan_in > 2 && padded * static_cast<double>(fan_in) > kMostSearches)) continue;
      least = cost;
      best = {run, levels, fan_in, longest};
    }
  }
  return best;
}

// Ascending. Gives the positions, or the keys themselves, which saves looking them up at each level.
Value ByMerging(Value keys, bool gives_keys = false) {
  Builder& b = keys.builder();
  const Size rows = keys.dim(0), length = keys.dim(1);
  auto [run, levels, fan_in, longest] = CheapestMerges(keys);
  keys = PadToBlocks(keys, longest, LastKey(keys, false));
  const Size padded = keys.dim(1);
  const Value in_runs = ByCounting(Reshape(keys, {keys.count() / run, run}), run, false);
  Value positions = Reshape(in_runs, {rows, padded / run, run}) + Unsqueeze(Iota(b, padded / run), 1) * run;
  const auto keys_at = [&](Value at) { return At(keys, Inside(Reshape(at, keys.shape()), padded)); };
  Value moved = gives_keys ? keys_at(positions) : positions;
  for (int64_t level = 1; level <= levels; ++level, run *= fan_in) {
    const Size span = level < levels ? run * fan_in : padded, spans = rows * (padded / span);
    const Value sorted = gives_keys ? moved : keys_at(moved);
    const Value ranks = Inside(MergedRanks(Reshape(sorted, {spans, span / run, run})), span);
    moved = Reshape(moved, {spans, span, 1});
    moved = ScatterDistinct(moved, ranks, moved);
  }
  return Slice(Reshape(moved, keys.shape()), 1, 0, length);
}

// The key that comes first in each of blocks [N, K, L].
Value Best(Value blocks, bool descending) {
  if (descending) return Reduce(Op::kMaximum, blocks, {2});
  if (!IsFloat(blocks.type())) return Reduce(Op::kMinimum, blocks, {2});
  const Value is_nan = IsNan(blocks), least = Reduce(Op::kMinimum, Select(is_nan, kInfinity, blocks), {2});
  return Select(Reduce(Op::kMinimum, is_nan, {2}), kNan, least);
}

Value ByBlocks(Value keys, const Size& count, int64_t block, bool descending) {
  keys = PadToBlocks(keys, block, LastKey(keys, descending));
  const Value blocks = Reshape(keys, {keys.dim(0), keys.dim(1) / block, block});
  Value chosen = FirstPositions(Squeeze(Best(blocks, descending), 2), count, descending);
  // The candidates must stand in their first order, for the sake of ties.
  chosen = Inside(At(chosen, SortedPositions(chosen, false)), blocks.dim(1));
  const Value candidates = Reshape(Gather(blocks, chosen), {keys.dim(0), count * block});
  const Value winners = FirstPositions(candidates, count, descending);
  const Value which = Apply(Op::kArithmeticRightShift, winners, std::countr_zero<uint64_t>(block));
  return At(chosen, Inside(which, count)) * block + (winners & (block - 1));
}

// Integers in the order of float64 keys, which cost far less to compare.
Value AsIntegers(Value keys) {
  const Value bits = Reinterpret(keys, kInt64), magnitude = bits & INT64_MAX;
  return Select(IsNan(keys), INT64_MAX, Select(bits < 0, -magnitude, magnitude));
}

bool IsCounted(Value keys) {
  return Greatest(keys.dim(1)) <= FanIn(keys.count(), kComparisons, kLongestCounted);
}

Value OnDevice(Value keys, const Size& count, bool descending) {
  const Size length = keys.dim(1);
  if (Same(count, 1) && descending) return ArgMax(keys, 1);
  if (IsCounted(keys)) return ByCounting(keys, count, descending);
  // This makes the two problems about equally long.
  const int64_t block = int64_t{1} << std::bit_width<uint64_t>(Greatest(length) / Greatest(count)) / 2;
  if (block >= kShortestBlock && count * block <= length) return ByBlocks(keys, count, block, descending);
  // Ties and NaNs come out right if the row is reversed before and after.
  const Value all = descending ? length - 1 - Reverse(ByMerging(Reverse(keys, 1)), 1) : ByMerging(keys);
  return Slice(all, 1, 0, count);
}

}  // namespace

Value FirstPositions(Value keys, const Size& count, bool descending) {
  Builder& b = keys.builder();
  if (keys.count() == 0 || count == 0) return b.Empty(kInt32, {keys.dim(0), count});
  if (keys.known() && b.IsSmall(kInt32, keys.count())) return Slice(OnHost(keys, descending), 1, 0, count);
  if (keys.type() == kFp64) keys = AsIntegers(keys);
  return Inside(Max(OnDevice(keys, count, descending), 0), keys.dim(1));
}

Sorted Sort(Value keys) {
  const Size length = keys.dim(1);
  const int bits = std::bit_width<uint64_t>(Greatest(length) - 1);
  if (keys.on_host() || IsCounted(keys) || IntervalOf(keys).high >= INT32_MAX >> bits) {
    const Value positions = SortedPositions(keys, false);
    return {At(keys, positions), positions};
  }
  // Each key carries its position in its low bits.
  const Value both =
      ByMerging(keys * (int64_t{1} << bits) + Iota(keys.builder(), length), /*gives_keys=*/true);
  return {Apply(Op::kArithmeticRightShift, both, bits), Inside(both & ((int64_t{1} << bits) - 1), length)};
}

Value LastUpTo(Value sorted, Value keys) {
  const Size length = sorted.dim(1);
  Value last = Fill(keys.builder(), kInt32, {sorted.dim(0), keys.dim(-1)}, 0);
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(Greatest(length) - 1)); step > 0;
       step /= 2) {
    const Value next = Inside(last + step, length);
    last = Select(At(sorted, next) <= keys, next, last);
  }
  return last;
}

}  // namespace tosavk::onnx
