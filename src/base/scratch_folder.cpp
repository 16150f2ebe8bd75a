#include "base/scratch_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

#include "base/file_error.h"

namespace tosavk {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".tosavk-scratch-";
constexpr const char* kLockName = ".lock";

// A file that is open for writing, since only its lock reaches the other hosts of a network's file system.
Descriptor OpenLock(const fs::path& folder) {
  return Descriptor(open((folder / kLockName).c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
}

}  // namespace

Result<ScratchFolder> ScratchFolder::In(const fs::path& parent) {
  // Until it is locked, another process may take a new folder for an abandoned one.
  while (true) {
    std::error_code ignored;
    std::string path = (fs::absolute(parent, ignored) / kPrefix).string() + "XXXXXX";
    if (!mkdtemp(path.data())) return FileError("write in", parent, errno);
    Descriptor lock = OpenLock(path);
    if (const int code = errno; !lock && code != ENOENT) {
      rmdir(path.c_str());
      return FileError("write in", parent, code);
    }
    // Where the file system has no locks, nothing is ever taken to be abandoned.
    if (!lock || (flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) continue;
    if (fs::exists(path, ignored)) return ScratchFolder(path, std::move(lock));
  }
}

void ScratchFolder::RemoveAbandoned(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator it(parent, error), end; !error && it != end; it.increment(error)) {
    struct stat status{};
    if (!HasItsName(it->path()) || lstat(it->path().c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
        status.st_uid != geteuid())
      continue;
    Descriptor lock = OpenLock(it->path());
    if (!lock || flock(*lock, LOCK_EX | LOCK_NB) != 0) continue;
    // It loses its name first, so that a process which has only just made it finds it gone.
    const fs::path doomed = fs::path(it->path()).concat("~");
    if (rename(it->path().c_str(), doomed.c_str()) == 0) ScratchFolder(doomed, std::move(lock)).Remove();
  }
}

bool ScratchFolder::HasItsName(const fs::path& path) { return path.filename().string().starts_with(kPrefix); }

void ScratchFolder::Remove() {
  if (!lock_) return;
  // Over a network, an open file would keep its folder.
  lock_.Close();
  try {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  } catch (const std::bad_alloc&) {  // It is abandoned now, so the next writer removes it.
  }
}

}  // namespace tosavk
