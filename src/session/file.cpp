#include "tosavk/file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/guard.h"
#include "base/result.h"

namespace tosavk {
namespace {

std::unexpected<Error> FileError(const std::string& path, int code, const std::string& cause = "") {
  const std::string message =
      Format("cannot read {:?}: {}", path, cause.empty() ? std::generic_category().message(code) : cause);
  return std::unexpected(Error{ErrorCode::kExternal, message, kErrnoDomain, code});
}

}  // namespace

Result<FileSource> FileSource::Open(const std::string& path) {
  return Guard([&]() -> Result<FileSource> {
    if (path.contains('\0')) return FileError(path, EINVAL);
    // Before opening, because opening a pipe would block.
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return FileError(path, errno);
    if (S_ISDIR(status.st_mode)) return FileError(path, EISDIR);
    if (!S_ISREG(status.st_mode)) return FileError(path, EINVAL, "it is not a regular file");
    std::FILE* file = std::fopen(path.c_str(), "rbe");
    if (!file) return FileError(path, errno);
    FileSource source;
    source.file_.reset(file, std::fclose);
    source.path_ = path;
    source.size_ = static_cast<uint64_t>(status.st_size);
    return source;
  });
}

Result<> FileSource::ReadAt(uint64_t offset, std::span<std::byte> out) const {
  return Guard([&]() -> Result<> {
    while (!out.empty()) {
      const ssize_t count = pread(fileno(file_.get()), out.data(), out.size(), static_cast<off_t>(offset));
      if (count < 0) return FileError(path_, errno);
      if (count == 0) return Fail(ErrorCode::kOutOfBounds, "{:?} ends before byte {}", path_, offset);
      offset += static_cast<uint64_t>(count);
      out = out.subspan(static_cast<size_t>(count));
    }
    return {};
  });
}

Result<std::shared_ptr<const void>> FileSource::Map() const {
  return Guard([&]() -> Result<std::shared_ptr<const void>> {
    void* start = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fileno(file_.get()), 0);
    if (start == MAP_FAILED) return FileError(path_, errno);
    return std::shared_ptr<void>(start, [size = size_](void* mapped) { munmap(mapped, size); });
  });
}

}  // namespace tosavk
