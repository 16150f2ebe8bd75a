// Loops whose number of turns is known.
#pragma once

#include "onnx/algebra/algebra.h"

namespace tosavk::onnx::operators {

// A loop with more iterations stays a loop, if its shapes allow. A shorter one is unrolled, so that what
// depends only on the iteration is computed on the host.
inline constexpr int64_t kMaxUnrolled = 64;

// Takes the turn, as an int32 scalar, and the state. Gives the next state, and then what it emits.
using Turn = std::function<Values(Value turn, const Values& state)>;

// The last state, and then each kind of emitted value, stacked along a new first axis.
Values Iterate(Builder& b, int64_t turns, const Values& state, const Turn& turn);

// The same from a list of each turn's results, of which the first `carried` are state.
Values Collected(const std::vector<Values>& turns, size_t carried);

// A loop's state keeps its type from turn to turn, though arithmetic may widen a narrow float.
Values AsTypesOf(Values results, const Values& state);

}  // namespace tosavk::onnx::operators
