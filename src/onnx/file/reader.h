// From the bytes of an ONNX file, which may be hostile, to a `File`.
#pragma once

#include "base/file_stamp.h"
#include "onnx/file/file.h"
#include "tosa/reader.h"

namespace tosavk::onnx {

// Weights point into `bytes`, and keep it alive. `path` and `data_files` are as for `ReadExternal`.
File ReadFile(const tosa::SharedBytes& bytes, const std::string& path, uint64_t max_external_bytes,
              std::vector<FileStamp>& data_files);

}  // namespace tosavk::onnx
