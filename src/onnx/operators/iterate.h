// Loops whose number of iterations is known.
#pragma once

#include "onnx/algebra/algebra.h"

namespace tosavk::onnx::operators {

// A loop with more iterations stays a loop, if its shapes allow. So does one whose count is symbolic.
// A shorter one is unrolled, so that what depends only on the iteration is computed on the host.
inline constexpr int64_t kMaxUnrolled = 64;

// Takes the iteration, as an int32 scalar, and the state. Gives the next state, and then what it emits.
using Iteration = std::function<Values(Value iteration, const Values& state)>;

// The last state, and then each kind of emitted value, stacked along a new first axis.
Values Iterate(Builder& b, const Size& iterations, const Values& state, const Iteration& iteration);

// The same from a list of each iteration's results, of which the first `carried` are state.
Values Collected(const std::vector<Values>& iterations, size_t carried);

// A loop's state keeps its type from iteration to iteration, though arithmetic may widen a narrow float.
Values AsTypesOf(Values results, const Values& state);

}  // namespace tosavk::onnx::operators
