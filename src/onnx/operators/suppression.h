// Non-maximum suppression of boxes.
#pragma once

#include "onnx/algebra/algebra.h"

namespace tosavk::onnx::operators {

// `corners` are [batch, boxes, 4]: the least of both coordinates, and then the greatest. `scores` and
// `is_candidate` are [batch, classes, boxes]. Gives, as [batch * classes, boxes], how many were kept before
// each box that is kept, and -1 for any other.
Value Suppress(Value corners, Value scores, Value is_candidate, Value most, Value threshold);

}  // namespace tosavk::onnx::operators
