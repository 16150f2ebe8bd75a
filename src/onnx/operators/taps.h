// Weighted sums of the pixels around positions that the model computes.
#pragma once

#include "onnx/algebra/functions.h"

namespace tosavk::onnx::operators {

struct Tap {
  Value position, weight;  // Each [N, points]. The position is a whole number, and may be outside the image.
};

// Those of one axis.
using Taps = std::vector<Tap>;

Taps LinearTaps(Value position);

// The positions or the weights along the first axis of a tensor of this rank, so that one kernel can work on
// all.
Value Stacked(const Taps& taps, Value Tap::* part, int64_t rank);

// `pixels` are [N, all positions, C] of images with these sizes. Gives [N, points, C] in FP32. Outside an
// image there are zeros.
Value Sample(Value pixels, const Shape& sizes, const std::vector<Taps>& taps);

}  // namespace tosavk::onnx::operators
