// The norms that fused operators hold. Each takes and gives FP32.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx::operators {

// One over the root of the mean square.
Value InverseRms(Value x, const Integers& axes, double epsilon);

// These two take the node's epsilon.

// Centres and scales the last axis.
Value LayerNormalized(const Call& c, Value x, float default_epsilon);
// Centres and scales each of `groups` runs of channels.
Value Standardized(const Call& c, Value x, const Size& groups);

}  // namespace tosavk::onnx::operators
