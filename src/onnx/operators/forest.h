// The decision trees in the attributes of a TreeEnsembleClassifier or a TreeEnsembleRegressor.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx::operators {

// For `x` [samples, features], the weights of the leaf that each reaches in each tree, as FP32
// [samples, trees, targets]. The names of the leaves' attributes start with `kind`.
Value LeafWeights(const Call& c, Value x, std::string_view kind, int64_t targets);

}  // namespace tosavk::onnx::operators
