// Models that lie in files.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>

#include "tosavk/bytes.h"

namespace tosavk {

// A regular file, read on demand, so that a large model is not held in memory twice.
class FileSource final : public ByteSource {
 public:
  // Failures of the file system are kExternal, with kErrnoDomain and an `errno` value.
  static Result<FileSource> Open(const std::string& path);

  uint64_t Size() const override { return size_; }
  Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const override;
  // All of a file that is not empty, mapped for reading. It must not shrink while the pointer lives.
  Result<std::shared_ptr<const void>> Map() const;

 private:
  FileSource() = default;

  std::string path_;
  std::shared_ptr<std::FILE> file_;
  uint64_t size_ = 0;
};

inline constexpr uint32_t kErrnoDomain = 0x45524e4f;

// Gives kInvalidArgument, and says how to convert it, for an ONNX, TFLite, ExecuTorch, MLIR or other
// well-known file that is not TOSA.
Result<> RefuseOtherFormats(const ByteSource& file);

}  // namespace tosavk
