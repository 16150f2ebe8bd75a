// From the bytes of an ONNX file, which may be hostile, to a `File`.
#pragma once

#include "onnx/file/file.h"
#include "tosa/reader.h"

namespace tosavk::onnx {

// Weights point into `bytes`, and keep it alive. `path` is as for `ReadExternal`.
File ReadFile(const tosa::SharedBytes& bytes, const std::string& path, uint64_t max_external_bytes);

}  // namespace tosavk::onnx
