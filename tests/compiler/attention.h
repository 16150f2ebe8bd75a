// Attention in the forms that exporters give it.
#pragma once

#include <cmath>
#include <limits>

#include "tests/compiler/zoo.h"

namespace tosavk::zoo {

struct AttentionCase {
  enum class Mask : uint8_t {
    kNone,
    kCausal,  // A constant bias.
    kInput,   // A boolean for each query and key, which all heads share.
  };
  // What becomes of a row that is wholly masked.
  enum class Guard : uint8_t { kNone, kFloors, kNan };

  DType type = DType::kFp16;
  int64_t heads = 1, queries = 1, keys = 1, depth = 8, width = 8;
  Mask mask = Mask::kNone;
  Guard guard = Guard::kNone;
  int64_t group = 1;  // Heads of queries to each head of keys.

  double Scale() const { return static_cast<float>(3 / std::sqrt(static_cast<double>(depth))); }
  bool IsCausallyHidden(int64_t query, int64_t key) const { return key > query + keys - queries; }

  // Of q, k, v and perhaps the mask. The result is fp32.
  tosa::Graph Graph() const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    Builder b;
    const ValueId q = b.Input(type, {heads, group * queries, depth}), k = b.Input(type, {heads, keys, depth}),
                  v = b.Input(type, {heads, keys, width});
    ValueId scores = b.Reshape(b(Op::kMatMul, {q, b.Transpose(k, {0, 2, 1})}, {}, DType::kFp32),
                               {heads * group, queries, keys});
    scores = b(Op::kMul, {scores, Splat(b, scores, Scale())});
    if (mask == Mask::kInput) {
      scores =
          b(Op::kSelect, {b.Input(DType::kBool, {1, queries, keys}), scores, Splat(b, scores, -kInfinity)});
    } else if (mask == Mask::kCausal) {
      std::vector<double> bias;
      for (int64_t i = 0; i < queries * keys; ++i)
        bias.push_back(IsCausallyHidden(i / keys, i % keys) ? -kInfinity : 0);
      scores = b(Op::kAdd, {scores, b.Constant(DType::kFp32, {1, queries, keys}, bias)});
    }
    const auto at_least = [&](ValueId x, double least) {
      return guard == Guard::kFloors ? b(Op::kMaximum, {x, Splat(b, x, least)}) : x;
    };
    const ValueId peak =
        at_least(b(Op::kReduceMax, {scores}, {.axis = 2}), std::numeric_limits<float>::lowest());
    const ValueId powers = b(Op::kExp, {b(Op::kSub, {scores, peak})});
    ValueId weights =
        b(Op::kMul, {powers, b(Op::kReciprocal, {at_least(b(Op::kReduceSum, {powers}, {.axis = 2}), 0.5)})});
    if (type != DType::kFp32) weights = b.Cast(weights, type);
    if (guard == Guard::kNan) {
      const ValueId is_nan = b(Op::kLogicalNot, {b(Op::kEqual, {weights, weights})});
      weights = b(Op::kSelect, {is_nan, Splat(b, weights, 0), weights});
    }
    return b.Finish(
        {b(Op::kMatMul, {b.Reshape(weights, {heads, group * queries, keys}), v}, {}, DType::kFp32)});
  }
};

}  // namespace tosavk::zoo
