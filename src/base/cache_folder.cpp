#include "base/cache_folder.h"

#include <sys/stat.h>

#include <cerrno>

#include "base/file_error.h"
#include "base/scratch_folder.h"

namespace tosavk {
namespace {

namespace fs = std::filesystem;

void MakePrivate(const fs::path& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || S_ISLNK(status.st_mode)) return;
  if (status.st_uid == geteuid() && (status.st_mode & 077) != 0) chmod(path.c_str(), status.st_mode & 0700);
}

}  // namespace

Result<> MakeCacheFolder(const fs::path& folder) {
  for (fs::path above; const fs::path& part : folder) {
    above /= part;
    if (access(above.c_str(), F_OK) != 0 && mkdir(above.c_str(), 0700) != 0 && errno != EEXIST)
      return FileError("write in", folder, errno);
  }
  return {};
}

void TidyCacheFolder(const fs::path& folder) {
  ScratchFolder::RemoveAbandoned(folder);
  bool is_ours = folder.filename() == "tosavk";
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    if (name.contains(kKernelSuffix) || name.contains(kTuningSuffix)) {
      MakePrivate(it->path());
    } else {
      is_ours &= name == "models" || ScratchFolder::HasItsName(name);  // Python keeps language models there.
    }
  }
  if (is_ours && !error) MakePrivate(folder);
}

}  // namespace tosavk
