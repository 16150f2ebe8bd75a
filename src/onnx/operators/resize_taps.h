// Which positions of its input a resized axis reads, and with what weights. The host works them out for fixed
// sizes, and the graph for symbolic ones.
#pragma once

#include "onnx/algebra/functions.h"

namespace tosavk::onnx::operators {

struct ResizedAxis {
  int64_t index;
  Size from, to;
  // The scale is `grown` / `base`, unless the node gives it as a number.
  Size grown, base;
  std::optional<double> scale{};
  double roi_start = 0, roi_end = 1;
};

struct ResizeModes {
  std::string_view filter, coordinates, rounding;
  bool antialias, exclude_outside;
  double cubic_a, outside;
};

struct Taps {
  Value positions, weights;  // Both are [to, taps].
};

// As [to].
Value NearestPositions(Builder& b, const ResizeModes& modes, const ResizedAxis& axis);
// Whether those only repeat each position of the input, and if so how often.
std::optional<int64_t> Repeats(Builder& b, const ResizeModes& modes, ResizedAxis axis);

Taps FilterTaps(Builder& b, const ResizeModes& modes, const ResizedAxis& axis);

// Which positions of the result lie within the input, for `tf_crop_and_resize`.
Value AreInside(Builder& b, const ResizeModes& modes, const ResizedAxis& axis);

}  // namespace tosavk::onnx::operators
