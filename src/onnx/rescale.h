// Multiplying integers by real numbers, with TOSA's RESCALE.
#pragma once

#include "onnx/algebra/algebra.h"

namespace tosavk::onnx {

// (codes - zero) * ratio + result_zero, rounded to nearest with ties to even, and saturated to `type`.
// `ratio` is known FP64, and varies along at most one axis. Nothing if RESCALE cannot hold it.
Value Rescale(Value codes, Number zero, Value ratio, DType type, Number result_zero);

}  // namespace tosavk::onnx
