// A box is kept unless a better one that is kept overlaps it. Taking them one by one would cost several
// dispatches for each. So in each iteration of a loop, every class of every batch does this:
//
// 1. It takes many of its best boxes that are left, and tests all their pairs.
// 2. It guesses that all are kept, and applies the rule to that guess a few times. Up to the first box that
// the
//    last pass changed, the guess obeys the rule, and so is right.
// 3. It keeps those, and drops all the boxes that they overlap.
#include "onnx/operators/suppression.h"

#include <bit>

#include "onnx/algebra/fan_in.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;

// An iteration takes this many boxes of a class, or fewer to stay within so many tests for an overlap.
constexpr int64_t kMostTaken = 512, kMostTests = 1 << 23;
constexpr int kPasses = 6;

// Whether the intersection over the union passes `threshold`. The last axis of each has its corners.
Value Overlap(Value a, Value b, Value threshold) {
  const auto at = [](Value boxes, int64_t corner) { return Pick(boxes, -1, corner); };
  const auto area = [&](Value boxes) {
    return (at(boxes, 2) - at(boxes, 0)) * (at(boxes, 3) - at(boxes, 1));
  };
  const auto side = [&](int64_t axis) {
    return Max(Min(at(a, axis + 2), at(b, axis + 2)) - Max(at(a, axis), at(b, axis)), 0);
  };
  const Value both = side(0) * side(1);
  return (both > 0) & (both / (area(a) + area(b) - both) > threshold);
}

// Of bools [N, K, W], over K.
Value Any(Value x) { return Squeeze(Reduce(Op::kMaximum, x, {1}), 1); }

// Which of boxes [N, K, 4], the best first, are sure to be kept. The first is, if it is left.
Value Settled(Value boxes, Value is_left, Value threshold) {
  const Value all = Iota(boxes.builder(), boxes.dim(1));
  const Value drops =
      (Unsqueeze(all, 1) < all) & Overlap(Unsqueeze(boxes, 2), Unsqueeze(boxes, 1), threshold);
  Value is_kept = is_left, was_kept;
  for (int pass = 0; pass < kPasses; ++pass)
    was_kept = std::exchange(is_kept, is_left & ~Any(drops & Unsqueeze(is_kept, 2)));
  return is_kept & (all <= Reduce(Op::kMinimum, Select(is_kept ^ was_kept, all, boxes.dim(1)), {1}));
}

}  // namespace

Value Suppress(Value corners, Value scores, Value is_candidate, Value most, Value threshold) {
  Builder& b = corners.builder();
  const Size batch = scores.dim(0), classes = scores.dim(1), count = scores.dim(2), rows = batch * classes;
  const int64_t room = std::clamp<int64_t>(kMostTests / Greatest(scores.count()), 1, kMostTaken);
  const Size taken = AtMost(count, std::bit_floor<uint64_t>(room));
  // Above those that are no longer left.
  scores = Reshape(Max(scores, -Largest(kFp32)), {rows, count});

  const auto goes_on = [&](const Values& now) {
    return Values{Reshape(Reduce(Op::kMaximum, now[0], {0, 1}), {})};
  };
  const auto take_best = [&](const Values& now) {
    const Value is_left = now[0], kept_before = now[2];
    const Value best = FirstPositions(Select(is_left, scores, -kInfinity), taken, true);
    const Value boxes = Gather(corners, Reshape(best, {batch, classes * taken}));
    Value is_kept = Settled(Reshape(boxes, {rows, taken, 4}), TakeAlong(is_left, 1, best), threshold);
    const Value rank = kept_before + CumulativeSum(Cast(is_kept, kInt32), 1) - 1;
    is_kept = is_kept & (rank < most);
    const Value ranks = ScatterDistinct(now[1], best, Unsqueeze(Select(is_kept, rank, -1), 2), Op::kMaximum);
    const Value kept = kept_before + Sum(Cast(is_kept, kInt32), {1});
    const Value overlaps = Overlap(Unsqueeze(boxes, 2), Unsqueeze(corners, 1), threshold);
    const Value is_dropped = Any(Reshape(overlaps, {rows, taken, count}) & Unsqueeze(is_kept, 2));
    return Values{is_left & ~is_dropped & (Squeeze(ranks, 2) < 0) & (kept < most), ranks, kept};
  };
  const Values start = {Reshape(is_candidate, {rows, count}), Fill(b, kInt32, {rows, count, 1}, -1),
                        Fill(b, kInt32, {rows, 1}, 0)};
  return Squeeze(While(start, goes_on, take_best)[1], 2);
}

}  // namespace tosavk::onnx::operators
