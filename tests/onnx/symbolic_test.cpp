// Arithmetic on symbolic sizes gives what C++ does for every size of the class, and does not narrow it.
#include <gtest/gtest.h>

#include <cmath>

#include "base/shape_env.h"
#include "onnx/algebra/affine.h"
#include "onnx/algebra/functions.h"

namespace tosavk::onnx {
namespace {

using enum DType;

class Symbolic : public testing::Test {
 protected:
  static constexpr int64_t kLeast = 33, kMost = 128;

  void ExpectForClass(const Size& size, const std::function<int64_t(int64_t)>& expected) {
    for (int64_t each = kLeast; each <= kMost; ++each) {
      const std::optional<SizeValues> values = env_->Bind(std::span(&each, 1));
      ASSERT_TRUE(values) << "a guard excludes " << each;
      EXPECT_EQ((*values)(size), expected(each)) << "at " << each;
    }
  }

  void ExpectForClass(Value x, const std::function<int64_t(int64_t)>& expected) {
    ASSERT_TRUE(x.on_host());
    ExpectForClass(x.At(0).ToSize(), expected);
  }

  ConstantCache cache_;
  std::shared_ptr<ShapeEnv> env_ = std::make_shared<ShapeEnv>();
  Builder b_{cache_, env_};
  const Size size_ = env_->AddDimension("n", 56);
  const Value n_ = b_.Scalar(kInt64, size_), real_ = Cast(n_, kFp32);
};

TEST_F(Symbolic, ThePaddingUpToAMultipleStaysOnTheHost) {
  const Value window = b_.Scalar(kInt64, 7);
  ExpectForClass(Modulo(window - Modulo(n_, window), window), [](int64_t n) { return (7 - n % 7) % 7; });
}

TEST_F(Symbolic, AComparisonDoesNotSplitTheClass) {
  const Value is_even = Equal(n_ / 2 * 2, n_);
  ExpectForClass(Cast(~is_even | (n_ > 100), kInt64), [](int64_t n) { return n % 2 != 0 || n > 100; });
}

TEST_F(Symbolic, SizesPassThroughFloats) {
  ExpectForClass(Cast(Apply(Op::kCeil, real_ / 7) * 7, kInt64),
                 [](int64_t n) { return static_cast<int64_t>(std::ceil(static_cast<float>(n) / 7) * 7); });
  ExpectForClass(Cast(Floor(real_ * 0.75 - 0.5), kInt64), [](int64_t n) {
    return static_cast<int64_t>(std::floor(static_cast<float>(n) * 0.75F - 0.5F));
  });
}

TEST_F(Symbolic, WhatRoundsTwiceIsLeftToTheDevice) {
  EXPECT_FALSE((real_ / 7 * 7).on_host());
  EXPECT_FALSE((real_ * 0.1).on_host());
  EXPECT_FALSE(Sqrt(real_).on_host());
  ExpectForClass(n_, std::identity());
}

TEST_F(Symbolic, StridesLeaveTheRemainderOpen) {
  const Value x = b_.Input("x", kFp32, {1, 1, size_}), weights = Fill(b_, kFp32, {1, 1, 3}, 1);
  ExpectForClass(Convolve(x, weights, {}, {{3}, {2}, {1}, {1}, {1}}, 1).dim(2),
                 [](int64_t n) { return (n + 1) / 2; });
  ExpectForClass(Slice(x, 2, 1, (size_ + 1) / 3, 3).dim(2), [](int64_t n) { return (n + 1) / 3; });
}

TEST_F(Symbolic, ACoordinateOfAGridIsAffine) {
  const Value rows = Expand(Unsqueeze(Iota(b_, size_) * 2 + 1, 1), {size_, 4});
  const Value tuples = Stack({Expand(Iota(b_, 4), rows.shape()), Cast(Cast(rows, kInt64), kInt32)}, 2);
  const std::optional<Affine> affine = AffineOf(Slice(Pick(tuples, 2, 1), 0, 3, size_ - 3));
  EXPECT_FALSE(AffineOf(Reshape(rows, {rows.count()})));
  EXPECT_FALSE(AffineOf(rows * rows));
  ASSERT_TRUE(affine);
  EXPECT_EQ(Pin(Join({{affine->start}, affine->steps})), (Integers{7, 2, 0}));
}

}  // namespace
}  // namespace tosavk::onnx
