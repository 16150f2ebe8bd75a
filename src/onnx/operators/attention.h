// What ONNX's attention operators share with ONNX Runtime's.
#pragma once

#include "onnx/algebra/functions.h"

namespace tosavk::onnx::operators {

// [B, S, H * D] as [B, H, S, D], and back.
Value SplitHeads(Value x, const Size& heads);
Value JoinHeads(Value x);

// `bias`, or zero if that is nothing, with -inf where a key is not allowed.
Value Masked(Value bias, Value allowed);

struct Attended {
  Value y;
  Value raw, capped, scores, weights;  // The steps to it, each [B, H, queries, keys].
};

// Spelt as the compiler fuses it. Several heads of `q` may share one of `k` and `v`. With no `scale`, it is
// that for the size of a head. `bias` may be nothing, and a `cap` of zero is none. `sinks` may give each
// head the score of one more key, whose value is zero.
Attended Attend(Value q, Value k, Value v, std::optional<double> scale, double cap, Value bias,
                Value sinks = {});

// Turns pairs among the first elements of each head, one for each element in the last axis of `cos`.
Value Rotated(Value x, Value cos, Value sin, bool is_interleaved);

}  // namespace tosavk::onnx::operators
