#include "tosa/compare.h"

#include <gtest/gtest.h>

namespace tosavk::tosa {
namespace {

template <typename A, typename B>
Difference Of(DType actual_type, const std::vector<A>& actual, DType expected_type,
              const std::vector<B>& expected, const Tolerance& tolerance = {}) {
  const int64_t shape[] = {std::ssize(actual)};
  return Compare({actual_type, shape, std::as_bytes(std::span(actual))},
                 {expected_type, shape, std::as_bytes(std::span(expected))}, tolerance);
}

using Doubles = std::vector<double>;
using Longs = std::vector<int64_t>;
using enum DType;

TEST(Compare, TheTypicalSizeIsTheRootMeanSquareButForOutliers) {
  const auto of = [](const Doubles& values) { return Of(kFp64, values, kFp64, values, {.rtol = 1}).atol; };
  EXPECT_EQ(of({30, -40, 0, NAN}), 25);
  EXPECT_DOUBLE_EQ(of({3e-6, 4e-6, 0, INFINITY}), 2.5e-6);
  EXPECT_EQ(of({0, 0}), 0);
  EXPECT_LT(of({2, -3, 4, -1e9}), 10);
  EXPECT_LT(of({2, -1e4, -1e4, -1e4, -3e38}), 10);
}

TEST(Compare, IntegersCountInAllTheirBits) {
  const Longs wanted = {INT64_MAX, INT64_MIN, (int64_t{1} << 53) + 1, -1};
  EXPECT_EQ(Of(kInt64, wanted, kInt64, wanted).mismatches, 0u);
  const Difference off =
      Of(kInt64, Longs{INT64_MAX - 1, INT64_MIN + 3, int64_t{1} << 53, -1}, kInt64, wanted);
  EXPECT_EQ(std::tuple(off.mismatches, off.max_error, off.max_error_at), std::tuple(3u, 3.0, 1u));

  const std::vector<uint64_t> large = {UINT64_MAX, uint64_t{1} << 63};
  EXPECT_EQ(Of(kUint64, large, kUint64, std::vector{UINT64_MAX - 1, large[1]}).max_error, 1);
  EXPECT_EQ(Of(kUint64, large, kInt64, Longs{-1, INT64_MIN}).mismatches, 2u);
  EXPECT_EQ(Of(kInt64, wanted, kFp64, Doubles{0x1p63, -0x1p63, 0x1p53, -1}).mismatches, 2u);
}

TEST(Compare, FlipsAndSlackAreLeftOut) {
  const Doubles got = {1, 1.25, 1.5, 9}, wanted(4, 1);
  const Difference found = Of(kFp64, got, kFp64, wanted, {.single = 0.2, .flips = 1, .slack = 0.25});
  EXPECT_DOUBLE_EQ(found.rms_relative, 0.25 / std::sqrt(3));
  EXPECT_EQ(std::tuple(found.over_single, found.max_relative, found.max_relative_at),
            std::tuple(2u, 7.75, 3u));
}

}  // namespace
}  // namespace tosavk::tosa
