// ONNX files with a dynamic size N, written field by field.
#pragma once

#include "tests/backend/programs.h"

namespace tosavk::test {

File NegateOnnx();  // Neg(x), of int32[N].
// Sub(x, z), of two int32 tensors whose one axis is named N in both; or that declare no rank.
File SubtractOnnx(bool has_rank = true);
// MatMul(MatMul(x, w), w), of float[N, width], where w moves each element of a row to the next place.
File RotateTwiceOnnx(int64_t width);

}  // namespace tosavk::test
