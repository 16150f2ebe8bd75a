#include "tosavk/file.h"

#include "base/file_error.h"
#include "base/file_stamp.h"
#include "base/guard.h"

namespace tosavk {

Result<FileSource> FileSource::Open(const std::string& path) {
  return Guard([&]() -> Result<FileSource> {
    if (path.contains('\0')) return FileError("read", path, std::errc::invalid_argument);
    // Before opening, which would wait for a pipe's writer.
    const os::Kind kind = TRY(OrFileError("read", path, os::Status(path))).kind;
    if (kind == os::Kind::kFolder) return FileError("read", path, std::errc::is_a_directory);
    if (kind != os::Kind::kFile)
      return FileError("read", path, std::errc::invalid_argument, "it is not a regular file");
    os::File file = TRY(OrFileError("read", path, os::File::Open(path)));
    const os::FileStatus status = TRY(OrFileError("read", path, file.Status()));
    FileSource source;
    source.state_ = std::make_shared<State>(std::move(file), FileStamp{path, status});
    return source;
  });
}

uint64_t FileSource::Size() const { return state_->stamp.status.size; }

Result<> FileSource::ReadAt(uint64_t offset, std::span<std::byte> out) const {
  return Guard([&]() -> Result<> {
    const auto& [file, stamp] = *state_;
    while (!out.empty()) {
      const size_t count = TRY(OrFileError("read", stamp.path, file.ReadAt(offset, out)));
      if (count == 0) break;
      offset += count;
      out = out.subspan(count);
    }
    // After reading, since a writer moves the file's times before it changes a byte.
    TRY(stamp.RequireSameBytes(file));
    if (!out.empty()) return Fail(ErrorCode::kOutOfBounds, "{:?} ends before byte {}", stamp.path, offset);
    return {};
  });
}

}  // namespace tosavk
