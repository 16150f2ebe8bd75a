// Weights that lie in files beside the model.
#pragma once

#include "base/file_stamp.h"
#include "onnx/file/file.h"

namespace tosavk::onnx {

// A smaller tensor is always read.
inline constexpr uint64_t kLeastMappedBytes = 32 << 10;

class DataFiles {
 public:
  // `model_path` is empty for a model that came as bytes, which has no folder.
  DataFiles(std::string model_path, bool maps) : model_path_(std::move(model_path)), maps_(maps) {}

  // `location` is the model's own text. It must name a regular file in or below the model's folder.
  Blob Read(const std::string& location, uint64_t offset, uint64_t bytes, bool may_map);

  const std::vector<FileStamp>& stamps() const { return stamps_; }

 private:
  const std::string model_path_;
  const bool maps_;
  std::vector<FileStamp> stamps_;
  // The latest file, since tensors come file by file.
  std::string location_;
  std::optional<FileSource> file_;
  std::shared_ptr<const void> mapping_;
};

}  // namespace tosavk::onnx
