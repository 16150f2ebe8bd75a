// Weights that lie in files beside the model.
#pragma once

#include "base/file_stamp.h"
#include "onnx/file/file.h"

namespace tosavk::onnx {

// `location` is the model's own text. It must name a regular file in or below the model's folder.
// `model_path` is empty for a model that came as bytes, which has no folder. Adds the file to `files`.
Blob ReadExternal(const std::string& model_path, const std::string& location, uint64_t offset, uint64_t bytes,
                  std::vector<FileStamp>& files);

}  // namespace tosavk::onnx
