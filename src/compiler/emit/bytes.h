// Unpacking quantized weights is most of a matrix-vector product's arithmetic. So an int8 stays in the word
// that was loaded, and one instruction serves all four of them.
#pragma once

#include <optional>

#include "compiler/emit/scalar.h"
#include "compiler/ir/program.h"

namespace tosavk::compiler {

// None unless it is a mask, a union or a shift that can be done on the words.
std::optional<Scalar> MapByte(Code& code, ScalarOp op, const Scalar& x, const Scalar& y);

// The float `code` is an int8 plus `bias`.
struct BiasedByte {
  std::string code;
  int bias;
};
// Quicker than a conversion, which many GPUs do at half their usual rate or less. `x` must be in a word.
BiasedByte ToBiasedFloat(Code& code, const Scalar& x);

}  // namespace tosavk::compiler
