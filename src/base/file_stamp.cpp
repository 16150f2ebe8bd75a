#include "base/file_stamp.h"

#include <tuple>

#include "base/result.h"

namespace tosavk {
namespace {

using Status = struct stat;

auto Identity(const Status& s) { return std::tuple(s.st_dev, s.st_ino); }
auto LastWrite(const Status& s) { return std::tuple(s.st_size, s.st_mtim.tv_sec, s.st_mtim.tv_nsec); }
auto LastChange(const Status& s) { return std::tuple(s.st_ctim.tv_sec, s.st_ctim.tv_nsec); }
auto Attributes(const Status& s) { return std::tuple(s.st_nlink, s.st_mode, s.st_uid, s.st_gid); }

bool IsAt(const std::string& path, const Status& file, Status& now) {
  return stat(path.c_str(), &now) == 0 && Identity(now) == Identity(file);
}

// `cp -p` can leave the time of the last write as it was, but never that of the last change. That also moves
// with the file's name, links, mode and owner, so it counts only if nothing else explains it.
bool WasWritten(const FileStamp& then, const Status& now) {
  if (LastWrite(now) != LastWrite(then.status)) return true;
  Status named{};
  return LastChange(now) != LastChange(then.status) && Attributes(now) == Attributes(then.status) &&
         IsAt(then.path, now, named);
}

std::unexpected<Error> Changed(const std::string& path) {
  return Fail(ErrorCode::kInvalidArgument, "{:?} has changed since it was opened", path);
}

}  // namespace

Result<> FileStamp::RequireSameBytes(const Descriptor& file) const {
  Status now{};
  if (fstat(*file, &now) != 0 || WasWritten(*this, now)) return Changed(path);
  return {};
}

Result<> FileStamp::RequireInPlace() const {
  Status now{};
  if (!IsAt(path, status, now) || WasWritten(*this, now)) return Changed(path);
  return {};
}

}  // namespace tosavk
