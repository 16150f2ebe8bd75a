// Models that lie in files.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "tosavk/bytes.h"

namespace tosavk {

struct FileStamp;

// A regular file, read on demand, so that a large model is not held in memory twice. It may be renamed,
// replaced or deleted. Once it has been written to, reading gives kInvalidArgument.
class FileSource final : public ByteSource {
 public:
  // Failures of the file system are kExternal, with kErrnoDomain and an `errno` value.
  static Result<FileSource> Open(const std::string& path);

  uint64_t Size() const override;
  Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const override;
  // All of a file that is not empty, mapped for reading. Unlike `ReadAt`, this shows later writes to it,
  // and touching what has been cut off ends the process.
  Result<std::shared_ptr<const void>> Map() const;

 private:
  friend const FileStamp& StampOf(const FileSource& file);
  struct State;
  FileSource() = default;

  std::shared_ptr<const State> state_;
};

inline constexpr uint32_t kErrnoDomain = 0x45524e4f;

// Gives kInvalidArgument, and says how to convert it, for an ONNX, TFLite, ExecuTorch, MLIR or other
// well-known file that is not TOSA.
Result<> RefuseOtherFormats(const ByteSource& file);

}  // namespace tosavk
