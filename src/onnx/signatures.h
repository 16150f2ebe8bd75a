// ONNX Runtime adds attributes and inputs to its own operators with no new opset. So those that the importer
// knows are listed, and a node with any other is refused.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx {

// Passes any node of another domain.
void CheckSignature(const Call& call);

}  // namespace tosavk::onnx
