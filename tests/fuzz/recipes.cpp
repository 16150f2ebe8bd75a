#include "tests/fuzz/recipes.h"

#include <cstdlib>

namespace tosavk::fuzz {
namespace {

using Inputs = std::span<const Numbers>;

Number Below(int64_t limit, Number x) { return x && std::abs(*x) < limit ? x : std::nullopt; }
Number Sum(Number a, Number b) { return a && b ? Number(*a + *b) : std::nullopt; }
Number Difference(Number a, Number b) { return a && b ? Below(INT32_MAX, *a - *b) : std::nullopt; }

Numbers Subtract(Inputs inputs, Number&) {
  Numbers result = inputs[0];
  for (size_t i = 0; i < result.size(); ++i) result[i] = Difference(result[i], inputs[1][i]);
  return result;
}

Numbers TwoStage(Inputs inputs, Number&) {
  Number sum = 0;
  for (const Number x : inputs[0]) sum = Sum(sum, Below(1 << 28, x));  // No order of adding overflows.
  Numbers result = inputs[0];
  for (Number& x : result) x = Difference(x, sum);
  return result;
}

Numbers Countdown(Inputs inputs, Number&) {
  const Number n = inputs[0][0];
  return {n ? Number(*n * (*n + 1) / 2) : std::nullopt};
}

Numbers Total(Inputs inputs, Number& total) {
  constexpr int64_t kExactInFp32 = 1 << 24;
  return {total = Below(kExactInFp32, Sum(total, Below(kExactInFp32, inputs[0][0])))};
}

// Its output ends inside a word.
test::File NotFile() {
  tosa::Builder b;
  return test::FileOf(b.Finish({b(tosa::Op::kBitwiseNot, {b.Input(DType::kInt8, {5})})}));
}

Numbers Not(Inputs inputs, Number&) {
  Numbers result = inputs[0];
  for (Number& x : result) x = Difference(-1, x);
  return result;
}

// Its indices come from a buffer.
test::File GatherFile() {
  tosa::Builder b;
  const tosa::ValueId table = b.Input(DType::kInt32, {1, 6, 1}), indices = b.Input(DType::kInt32, {1, 3});
  return test::FileOf(b.Finish({b(tosa::Op::kGather, {table, indices})}));
}

Numbers Gather(Inputs inputs, Number&) {
  Numbers result = inputs[1];
  for (Number& x : result) x = x >= 0 && x < std::ssize(inputs[0]) ? inputs[0][*x] : std::nullopt;
  return result;
}

}  // namespace

std::span<const Recipe> Recipes() {
  static const Recipe recipes[] = {
      {test::SubtractFile(7), 4, Subtract},
      {test::TwoStageFile(), 4, TwoStage},
      {.file = test::CountdownFile(), .element_bytes = 4, .answer = Countdown, .loops = true},
      {test::TotalFile(), 4, Total, 100},
      {NotFile(), 1, Not},
      {.file = GatherFile(), .element_bytes = 4, .answer = Gather, .gathers = true}};
  return recipes;
}

}  // namespace tosavk::fuzz
