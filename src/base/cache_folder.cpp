#include "base/cache_folder.h"

#include <dirent.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "base/file_error.h"
#include "base/hash.h"
#include "base/scratch_folder.h"
#include "base/write_files.h"

namespace tosavk {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostFileBytes = uint64_t{16} << 20;

std::string ChecksumLine(std::string_view text) { return Format("{:016x}\n", Hash(text)); }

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
    if (name.contains(kKernelSuffix) || name.contains(kTuningSuffix) || name.contains(kRatesSuffix)) {
      MakePrivate(it->path());
    } else {
      is_ours &= name == "models" || ScratchFolder::HasItsName(name);  // Python keeps language models there.
    }
  }
  if (is_ours && !error) MakePrivate(folder);
}

CacheFile::CacheFile(const std::string& folder, std::string heading, std::string_view suffix,
                     std::string_view what)
    : heading_(std::move(heading) + '\n'), what_(what) {
  if (!folder.empty()) path_ = fs::path(folder) / Format("{:016x}{}", Hash(heading_), suffix);
}

std::string CacheFile::Read() const {
  std::error_code error;
  const uint64_t size = fs::file_size(path_, error);
  if (error || size > kMostFileBytes) return {};
  // To its end, since another file may have taken its place by now.
  std::string file;
  std::getline(std::ifstream(path_), file, '\0');

  const std::string_view text = std::string_view(file).substr(0, file.size() - ChecksumLine("").size());
  if (!text.starts_with(heading_) || !file.ends_with(ChecksumLine(text))) return {};
  return std::string(text.substr(heading_.size()));
}

Result<> CacheFile::Prepare() const {
  if (const Result<> made = MakeCacheFolder(path_.parent_path()); !made)
    return CannotWrite(static_cast<int>(made.error().external_code));
  if (access(path_.parent_path().c_str(), W_OK) != 0) return CannotWrite(errno);
  return {};
}

Result<> CacheFile::Update(const std::function<Result<std::string>(std::string text)>& change) const {
  TRY(Prepare());
  // Closing the folder, or dying, unlocks it.
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path_.parent_path().c_str()), closedir);
  if (!folder || flock(dirfd(folder.get()), LOCK_EX) != 0) return CannotWrite(errno);

  std::string text = heading_ + TRY(change(Read()));
  text += ChecksumLine(text);
  if (text.size() > kMostFileBytes) return CannotWrite(EFBIG);
  return WritePrivateFile(path_, text);
}

std::unexpected<Error> CacheFile::CannotWrite(int code) const {
  return FileError("write " + what_, path_, code);
}

}  // namespace tosavk
