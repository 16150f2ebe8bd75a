#include "base/file_stamp.h"

#include "base/result.h"

namespace tosavk {
namespace {

// `cp -p` can leave the time of the last write as it was, but never that of the last change. That also moves
// with the file's name, links, mode and owner, so it counts only if nothing else explains it.
bool WasWritten(const FileStamp& stamp, const os::FileStatus& now) {
  const os::FileStatus& then = stamp.status;
  if (now.size != then.size || now.last_write != then.last_write) return true;
  return now.last_change != then.last_change && now.attributes == then.attributes &&
         os::IsSameFile(os::Status(stamp.path), now);
}

std::unexpected<Error> Changed(const std::string& path) {
  return Fail(ErrorCode::kInvalidArgument, "{:?} has changed since it was opened", path);
}

}  // namespace

Result<> FileStamp::RequireSameBytes(const os::File& file) const {
  const os::Expected<os::FileStatus> now = file.Status();
  if (!now || WasWritten(*this, *now)) return Changed(path);
  return {};
}

Result<> FileStamp::RequireInPlace() const {
  const os::Expected<os::FileStatus> now = os::Status(path);
  if (!os::IsSameFile(now, status) || WasWritten(*this, *now)) return Changed(path);
  return {};
}

}  // namespace tosavk
