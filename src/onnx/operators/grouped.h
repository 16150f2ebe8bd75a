// Products in which each row chooses its own matrices, as the tokens of a mixture of experts do.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx::operators {

struct Grouped {
  Value matrices;  // [groups, N, K], in the type of the rows.
  Value bias;      // [groups, N], or nothing.
  Value choices;   // [rows, S], as `Positions` gives them.
};

// Each row of x [rows, K] times each matrix that it chose, or one row of x [rows, S, K] for each choice.
// Gives [rows, S, N], in the type of `x`.
Value MultiplyEach(Value x, const Grouped& grouped);

// The same for x [rows, S, K], added up over the choices with `shares` [rows, S]. Gives [rows, N].
Value MultiplyAndMix(Value x, const Grouped& grouped, Value shares);

Value GroupedMatMul(const Call& c);
// Its inputs are x, matrices, choices, shares and perhaps a bias.
Value GroupedSum(const Call& c);

}  // namespace tosavk::onnx::operators
