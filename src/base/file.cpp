#include "tosavk/file.h"

#include <fcntl.h>

#include <cerrno>

#include "base/file_error.h"
#include "base/file_stamp.h"
#include "base/guard.h"

namespace tosavk {

Result<FileSource> FileSource::Open(const std::string& path) {
  return Guard([&]() -> Result<FileSource> {
    if (path.contains('\0')) return FileError("read", path, EINVAL);
    // Before opening, which would wait for a pipe's writer.
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return FileError("read", path, errno);
    if (S_ISDIR(status.st_mode)) return FileError("read", path, EISDIR);
    if (!S_ISREG(status.st_mode)) return FileError("read", path, EINVAL, "it is not a regular file");
    Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file || fstat(*file, &status) != 0) return FileError("read", path, errno);
    FileSource source;
    source.state_ = std::make_shared<State>(std::move(file), FileStamp{path, status});
    return source;
  });
}

uint64_t FileSource::Size() const { return static_cast<uint64_t>(state_->stamp.status.st_size); }

Result<> FileSource::ReadAt(uint64_t offset, std::span<std::byte> out) const {
  return Guard([&]() -> Result<> {
    const auto& [file, stamp] = *state_;
    while (!out.empty()) {
      const ssize_t count = pread(*file, out.data(), out.size(), static_cast<off_t>(offset));
      if (count < 0) return FileError("read", stamp.path, errno);
      if (count == 0) break;
      offset += static_cast<uint64_t>(count);
      out = out.subspan(static_cast<size_t>(count));
    }
    // After reading, since a writer moves the file's times before it changes a byte.
    TRY(stamp.RequireSameBytes(file));
    if (!out.empty()) return Fail(ErrorCode::kOutOfBounds, "{:?} ends before byte {}", stamp.path, offset);
    return {};
  });
}

}  // namespace tosavk
