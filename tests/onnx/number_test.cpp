#include <gtest/gtest.h>

#include <cmath>

#include "onnx/algebra/value.h"

namespace tosavk::onnx {
namespace {

Number Through(DType type, const Number& number) {
  std::byte element[8];
  Store(type, number, element);
  return Load(type, element);
}

TEST(Number, KeepsAll64Bits) {
  EXPECT_EQ(Through(DType::kUint64, UINT64_MAX - 1).Text(), "18446744073709551614");
  EXPECT_EQ(Through(DType::kInt64, INT64_MIN + 1).Text(), "-9223372036854775807");
  EXPECT_EQ((Number(INT32_MAX) * 0x1p32 + UINT32_MAX).Text(), "9223372036854775807");
  EXPECT_TRUE(Number(INT64_MAX) < 0x1p63);
  EXPECT_TRUE(Number(INT64_MAX - 1) != INT64_MAX);
}

TEST(Number, AProductThatNoIntegerHoldsIsADouble) {
  EXPECT_EQ((Number(UINT64_MAX) * UINT64_MAX).Real(), 0x1p128);
}

TEST(Number, AnIntegerIsRoundedToAFloatOnce) {
  // Just over a tie between two floats, by less than a double can show.
  const int64_t integer = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  EXPECT_EQ(Through(DType::kFp32, integer).Real(), 0x1p60 + 0x1p37);
}

TEST(Number, DoublesKeepTheirSignedZerosAndNans) {
  EXPECT_TRUE(std::signbit((-Number(0.0)).Real()));
  EXPECT_TRUE(Number(kNan) != kNan);
  EXPECT_FALSE(Number(kNan) < 1 || Number(kNan) >= 1);
}

}  // namespace
}  // namespace tosavk::onnx
