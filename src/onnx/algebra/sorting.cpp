// Sorting, which TOSA lacks.
#include <algorithm>
#include <bit>

#include "onnx/algebra/algebra.h"
#include "onnx/algebra/interval.h"

namespace tosavk::onnx {
namespace {

using enum DType;

// Up to this many comparisons, comparing every pair in one kernel beats a network of many kernels.
constexpr int64_t kMaxPairs = 1 << 26;

struct Entries {
  Value keys, positions;
};

Value Precedes(const Entries& a, const Entries& b, bool descending) {
  const Value low = descending ? b.keys : a.keys, high = descending ? a.keys : b.keys;
  Value less = low < high, ties = Equal(low, high);
  if (IsFloat(low.type())) {
    const Value low_is_number = Equal(low, low), high_is_nan = ~Equal(high, high);
    less = less | (low_is_number & high_is_nan);
    ties = ties | (~low_is_number & high_is_nan);
  }
  return less | (ties & (a.positions < b.positions));
}

Value OnHost(Value keys, bool descending) {
  if (keys.count() == 0) return keys.builder().Empty(kInt32, keys.shape());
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

// An element's place is the number of those that precede it.
Value ByCounting(Value keys, bool descending) {
  const Value all = Iota(keys.builder(), keys.dim(1));
  const Value precedes =
      Precedes({Unsqueeze(keys, 1), all}, {Unsqueeze(keys, 2), Unsqueeze(all, 1)}, descending);
  // None precedes itself, but only the bound shows the compiler that the scatter needs no check.
  const Value places = Min(Squeeze(Sum(Cast(precedes, kInt32), {2}), 2), keys.dim(1) - 1);
  const Value positions = Unsqueeze(Expand(all, keys.shape()), 2);
  return Squeeze(ScatterDistinct(positions, places, positions), 2);
}

// A bitonic network. Each element meets the one that mirrors it in blocks of `shape`, and the first half
// of a block keeps those that precede.
Entries Exchange(const Entries& entries, int64_t half, bool mirrors, bool descending) {
  const Shape shape = {entries.keys.count() / (2 * half), 2, half};
  const auto opposite = [&](Value x) { return mirrors ? Reverse(Reverse(x, 1), 2) : Reverse(x, 1); };
  const Entries own{Reshape(entries.keys, shape), Reshape(entries.positions, shape)};
  const Entries other{opposite(own.keys), opposite(own.positions)};
  const Value stays = Precedes(own, other, descending) ^ Along(own.keys.builder().List({0, 1}, kBool), 1, 3);
  return {Select(stays, own.keys, other.keys), Select(stays, own.positions, other.positions)};
}

Value ByNetwork(Value keys, bool descending) {
  const Size length = keys.dim(1);
  int64_t padded = 1;
  while (padded < length) padded *= 2;
  const Number last = descending ? IntervalOf(keys).low : IsFloat(keys.type()) ? kNan : IntervalOf(keys).high;
  const Shape shape = {keys.dim(0), padded};
  Entries entries{Pad(keys, 1, 0, padded - length, last), Expand(Iota(keys.builder(), padded), shape)};
  for (int64_t run = 1; run < padded; run *= 2) {
    for (int64_t half = run; half >= 1; half /= 2) entries = Exchange(entries, half, half == run, descending);
  }
  return Slice(Reshape(entries.positions, shape), 1, 0, length);
}

}  // namespace

Value SortedPositions(Value keys, bool descending) {
  if (keys.known() && keys.builder().IsSmall(kInt32, keys.count())) return OnHost(keys, descending);
  return keys.count() * keys.dim(1) <= kMaxPairs ? ByCounting(keys, descending) : ByNetwork(keys, descending);
}

}  // namespace tosavk::onnx
