// From the bytes of an ONNX file, which may be hostile, to a `File`.
#pragma once

#include "onnx/file/external.h"
#include "tosa/reader.h"

namespace tosavk::onnx {

// Weights point into `bytes`, and keep it alive.
File ReadFile(const tosa::SharedBytes& bytes, DataFiles& data_files, uint64_t max_external_bytes);

}  // namespace tosavk::onnx
