// The weights stage moves views and concatenations through a dequantization. Here they are random, and the
// host follows each element through them.
#include <gtest/gtest.h>

#include <array>
#include <random>

#include "tests/kernels/runner.h"
#include "tosa/builder.h"
#include "tosa/elements.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using Point = std::array<Size, 3>;

// A value of rank 3, and its element at each point.
struct Weight {
  tosa::ValueId id;
  std::function<double(Point)> at;
};

class RandomWeights {
 public:
  RandomWeights(tosa::Builder& b, uint32_t seed) : b_(b), random_(seed) {}

  Weight Make(const tosa::Shape& shape, int depth) {
    if (depth == 0) return Dequantized(shape);
    const auto axis = static_cast<int32_t>(random_() % 3);
    switch (random_() % 5) {
      case 0: return Transposed(shape, axis, depth - 1);
      case 1: return Sliced(shape, axis, depth - 1);
      case 2: return Reshaped(shape, depth - 1);
      default: return Joined(shape, axis, depth - 1);
    }
  }

 private:
  std::function<double(Point)> Broadcast(tosa::ValueId id) {
    const tosa::Shape shape = b_[id].shape;
    return [shape, numbers = tosa::Unpack(b_[id].type, b_[id].data, tosa::Count(shape).Pin())](Point p) {
      return numbers[((p[0] % shape[0] * shape[1] + p[1] % shape[1]) * shape[2] + p[2] % shape[2]).Pin()];
    };
  }

  // Whole scales keep every product exact.
  Weight Dequantized(const tosa::Shape& shape) {
    tosa::Shape blocks = shape;
    for (size_t i = 0; i < 3; ++i) blocks[i] = (repeated_ >> i) % 2 != 0 ? 1 : shape[i];
    if (random_() % 4 == 0) repeated_ = 1 + random_() % 7;
    Numbers whole(tosa::Count(blocks).Pin());
    for (double& number : whole) number = 1 + random_() % 50;
    const tosa::ValueId codes = b_.Random(DType::kInt8, shape, -127, 127),
                        scales = b_.Constant(DType::kFp32, blocks, whole);
    return {b_(Op::kMul, {b_.Cast(codes, DType::kFp32), scales}),
            [code = Broadcast(codes), scale = Broadcast(scales)](Point p) { return code(p) * scale(p); }};
  }

  Weight Transposed(tosa::Shape shape, int32_t axis, int depth) {
    const int32_t other = (axis + 1) % 3;
    std::vector<int32_t> order = {0, 1, 2};
    std::swap(order[axis], order[other]);
    std::swap(shape[axis], shape[other]);
    const Weight x = Make(shape, depth);
    return {b_.Transpose(x.id, order), [=](Point p) {
              std::swap(p[axis], p[other]);
              return x.at(p);
            }};
  }

  Weight Sliced(const tosa::Shape& shape, int32_t axis, int depth) {
    tosa::Shape larger = shape, start(3);
    larger[axis] += 2;
    start[axis] = random_() % 3;
    const Weight x = Make(larger, depth);
    return {b_.Slice(x.id, start, shape), [=](Point p) {
              p[axis] += start[axis];
              return x.at(p);
            }};
  }

  Weight Reshaped(const tosa::Shape& shape, int depth) {
    const tosa::Shape from = {shape[1], shape[2], shape[0]};
    const Weight x = Make(from, depth);
    return {b_.Reshape(x.id, shape), [=](Point p) {
              const Size i = (p[0] * shape[1] + p[1]) * shape[2] + p[2];
              return x.at({i / from[2] / from[1], i / from[2] % from[1], i % from[2]});
            }};
  }

  Weight Joined(const tosa::Shape& shape, int32_t axis, int depth) {
    if (shape[axis] == 1) return Make(shape, depth);
    tosa::Shape first = shape, second = shape;
    first[axis] = random_() % 2 == 0 ? shape[axis] / 2 : 1 + random_() % (shape[axis] - 1);
    second[axis] -= first[axis];
    const Weight x = Make(first, depth), y = Make(second, depth);
    return {b_(Op::kConcat, {x.id, y.id}, {.axis = axis}), [=](Point p) {
              if (p[axis] < first[axis]) return x.at(p);
              p[axis] -= first[axis];
              return y.at(p);
            }};
  }

  tosa::Builder& b_;
  std::mt19937 random_;
  uint32_t repeated_ = 2;  // The axes along which scales repeat, as bits.
};

TEST(Layouts, AProductSeesEachWeightWhereTheGraphPutIt) {
  constexpr int64_t kBatch = 2, kDepth = 8, kWidth = 6;
  for (uint32_t seed = 0; seed < 20; ++seed) {
    tosa::Builder b;
    const tosa::ValueId x = b.Input(DType::kFp32, {kBatch, 1, kDepth});
    const Weight weight =
        RandomWeights(b, seed).Make({kBatch, kDepth, kWidth}, 1 + static_cast<int>(seed % 3));
    const Numbers numbers = RandomNumbers(DType::kInt8, kBatch * kDepth, seed);
    Numbers expected(kBatch * kWidth);
    for (int64_t i = 0; i < kBatch * kWidth; ++i) {
      for (int64_t k = 0; k < kDepth; ++k)
        expected[i] += numbers[i / kWidth * kDepth + k] * weight.at({i / kWidth, k, i % kWidth});
    }
    ASSERT_EQ(RunGraph(b.Finish({b(Op::kMatMul, {x, weight.id})}), {numbers})[0], expected)
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace tosavk::compiler
