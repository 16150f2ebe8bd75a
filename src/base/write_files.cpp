// Each file is first written in a scratch folder beside its place. When all are there, each is renamed into
// its place, and the scratch folder keeps a link to the file that it replaced, in case a later one fails.
#include "base/write_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <cerrno>
#include <csignal>
#include <map>
#include <ranges>
#include <set>

#include "base/file_error.h"
#include "base/mapping.h"
#include "base/scratch_folder.h"

namespace tosavk {
namespace {

namespace fs = std::filesystem;

std::unexpected<Error> CannotWrite(const std::string& path, int code = errno) {
  return FileError("write", path, code);
}

fs::path FolderOf(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// Where a path leads.
struct Place {
  fs::path path;
  bool is_stream = false;  // Written to as it is.
  int descriptor = -1;     // If it names one of the process's own, as /dev/stdout does.
};

Result<Place> Locate(const std::string& path) {
  if (path.empty() || path.contains('\0')) return CannotWrite(path, EINVAL);
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) return CannotWrite(path);
  if (S_ISDIR(status.st_mode) || path.ends_with('/')) return CannotWrite(path, EISDIR);
  // Not by `canonical`, since the last link may lead to a file that is yet to be made.
  Place place{path, exists && !S_ISREG(status.st_mode)};
  std::error_code ignored;
  for (; fs::is_symlink(place.path, ignored);
       place.path = FolderOf(place.path) / fs::read_symlink(place.path)) {
    if (fs::equivalent(FolderOf(place.path), "/dev/fd", ignored))
      return Place{path, true, std::stoi(place.path.filename())};
  }
  if (exists && access(path.c_str(), W_OK) != 0) return CannotWrite(path);
  if (place.is_stream) return place;
  place.path = fs::weakly_canonical(fs::absolute(place.path));
  fs::path folder = place.path.parent_path();
  while (!fs::exists(folder)) folder = folder.parent_path();
  if (access(folder.c_str(), W_OK | X_OK) != 0) return CannotWrite(path);
  return place;
}

Result<> WritePieces(const NewFile& file, const Descriptor& out) {
  if (!out) return CannotWrite(file.path);
  int failure = 0;
  const auto write_all = [&](std::span<const std::byte> block) {
    while (!block.empty() && failure == 0) {
      const ssize_t count = write(*out, block.data(), block.size());
      if (count < 0) failure = errno;
      if (count > 0) block = block.subspan(static_cast<size_t>(count));
    }
    return failure == 0;
  };
  for (const std::span<const std::byte> piece : file.pieces) {
    TRY(ConstantSource(piece).ForEachBlock(write_all));
    if (failure != 0) return CannotWrite(file.path, failure);
  }
  return {};
}

Descriptor Create(const fs::path& path, fs::perms mode) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, static_cast<mode_t>(mode)));
}

// Nobody gains access: if the group or the access control list cannot be kept, the group loses its rights.
void CopyAccess(const fs::path& from, const struct stat& old, const Descriptor& to) {
  constexpr const char* kList = "system.posix_acl_access";
  bool is_kept =
      fchown(*to, old.st_uid, old.st_gid) == 0 || fchown(*to, static_cast<uid_t>(-1), old.st_gid) == 0;
  std::vector<char> list(64 << 10);
  if (const ssize_t size = getxattr(from.c_str(), kList, list.data(), list.size()); size > 0) {
    is_kept &= fsetxattr(*to, kList, list.data(), static_cast<size_t>(size), 0) == 0;
  } else {
    fremovexattr(*to, kList);  // The folder may have handed one down.
  }
  fchmod(*to, old.st_mode & (is_kept ? 0777 : 0707));
}

// Holds back the signals that ask a program to end, until the files are in place or cleared away.
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

// Undoes all that it did, unless `Commit` succeeds.
class Transaction {
 public:
  ~Transaction() {
    std::error_code ignored;
    for (const Change& change : std::views::reverse(changes_)) {
      if (change.is_done && change.existed) fs::rename(change.backup, change.place, ignored);
      if (change.is_done && !change.existed) fs::remove(change.place, ignored);
    }
    scratch_.clear();
    for (const fs::path& folder : std::views::reverse(made_)) fs::remove(folder, ignored);
  }

  Result<> Write(const NewFile& file, const fs::path& place) {
    Change& change = *TRY(Add(file.path, place));
    change.draft = fs::path(change.backup).concat(".new");
    struct stat old{};
    change.existed = stat(place.c_str(), &old) == 0;
    Descriptor out = Create(change.draft, change.existed ? fs::perms{0600} : file.mode);
    TRY(WritePieces(file, out));
    if (change.existed) CopyAccess(place, old, out);
    // Or a power cut could lose both the old bytes and the new.
    if ((change.existed && fsync(*out) != 0) || !out.Close()) return CannotWrite(file.path);
    return {};
  }

  Result<> Remove(const std::string& path) {
    TRY(Add(path, fs::absolute(path)))->existed = true;
    return {};
  }

  Result<> Commit() {
    for (Change& change : changes_) {
      std::error_code error;
      if (change.draft.empty()) {
        fs::rename(change.place, change.backup, error);
      } else {
        // A file system with no hard links can keep no backup.
        if (change.existed) fs::create_hard_link(change.place, change.backup, error);
        fs::rename(change.draft, change.place, error);
      }
      if (error) return CannotWrite(change.name, error.value());
      change.is_done = true;
    }
    changes_.clear();
    made_.clear();
    return {};
  }

 private:
  struct Change {
    std::string name;  // As the caller spelled it.
    fs::path place, backup;
    fs::path draft;  // None for a removal.
    bool existed = false, is_done = false;
  };

  Result<Change*> Add(const std::string& name, const fs::path& place) {
    const fs::path folder = place.parent_path();
    if (!scratch_.contains(folder)) {
      for (fs::path above; const fs::path& part : folder) {
        std::error_code error;
        if (fs::create_directory(above /= part, error)) made_.push_back(above);
        if (error) return CannotWrite(name, error.value());
      }
      ScratchFolder::RemoveAbandoned(folder);
      scratch_.emplace(folder, TRY(ScratchFolder::In(folder)));
    }
    return &changes_.emplace_back(name, place, scratch_.at(folder).path() / std::to_string(changes_.size()));
  }

  const HeldSignals held_;
  std::vector<fs::path> made_;
  std::map<fs::path, ScratchFolder> scratch_;  // By the folder that it is in.
  std::vector<Change> changes_;
};

}  // namespace

Result<> CheckWritable(const std::string& path) {
  TRY(Locate(path));
  return {};
}

Result<> WriteFiles(std::span<const NewFile> files, std::span<const std::string> stale) {
  std::vector<Place> places;
  std::set<fs::path> taken;
  for (const NewFile& file : files) {
    const Place& place = places.emplace_back(TRY(Locate(file.path)));
    if (!place.is_stream && !taken.insert(place.path).second)
      return Fail(ErrorCode::kIncompatible, "cannot write {:?}: two outputs would go there", file.path);
  }
  // First, since a pipe waits for its reader, and Ctrl-C must end that.
  for (const auto& [file, place] : std::views::zip(files, places)) {
    if (!place.is_stream) continue;
    TRY(WritePieces(file, Descriptor(place.descriptor >= 0 ? dup(place.descriptor)
                                                           : open(file.path.c_str(), O_WRONLY | O_CLOEXEC))));
  }
  Transaction transaction;
  for (const auto& [file, place] : std::views::zip(files, places)) {
    if (!place.is_stream) TRY(transaction.Write(file, place.path));
  }
  for (const std::string& path : stale) {
    if (!taken.contains(fs::weakly_canonical(fs::absolute(path)))) TRY(transaction.Remove(path));
  }
  return transaction.Commit();
}

Result<> WritePrivateFile(const fs::path& path, std::string_view contents) {
  const ScratchFolder scratch = TRY(ScratchFolder::In(FolderOf(path)));
  const fs::path draft = scratch.path() / "new";
  Descriptor out = Create(draft, fs::perms{0600});
  TRY(WritePieces({path, {std::as_bytes(std::span(contents))}}, out));
  if (!out.Close() || rename(draft.c_str(), path.c_str()) != 0) return CannotWrite(path);
  return {};
}

}  // namespace tosavk
