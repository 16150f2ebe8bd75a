// Tells the stages of one model apart.
#pragma once

#include "base/digest.h"
#include "onnx/file/file.h"

namespace tosavk::onnx {

// Equal for graphs that import alike, if they were cut from one file.
Digest DigestOf(const Graph& graph);

}  // namespace tosavk::onnx
