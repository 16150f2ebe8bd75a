// A folder belongs to whoever has locked the lock file that is in it now. Only they remove anything from it,
// and the lock file last. So a process that has only just made a folder either gets all of it, or finds it
// taken and makes another.
#include "base/scratch_folder.h"

#include <optional>
#include <random>

#include "base/file_error.h"

namespace tosavk {
namespace {

constexpr std::string_view kPrefix = ".tosavk-scratch-";
constexpr const char* kLockName = ".lock";

std::string NewName() {
  constexpr std::string_view kLetters = "0123456789abcdefghijklmnopqrstuvwxyz";
  uint32_t number = std::random_device()();
  std::string name(kPrefix);
  for (int i = 0; i < 6; ++i, number /= kLetters.size()) name += kLetters[number % kLetters.size()];
  return name;
}

// `without_locks` is the answer where the file system has none.
bool Take(const os::Path& folder, const os::File& lock, bool without_locks) {
  const os::Expected<bool> is_locked = lock.TryLock();
  if (!is_locked) return without_locks;
  return *is_locked && os::IsSameFile(lock.Status(), os::LinkStatus(folder / kLockName));
}

void RemoveAll(const os::Path& path) {
  if (os::Is(os::Kind::kFolder, os::LinkStatus(path))) {
    for (const os::Path& entry : os::List(path)) RemoveAll(entry);
  }
  (void)os::Remove(path);
}

}  // namespace

Result<ScratchFolder> ScratchFolder::In(const os::Path& parent) {
  while (true) {
    const os::Path path = os::Absolute(parent) / NewName();
    const os::Expected<> made = os::MakeFolder(path, os::kPrivateFolder);
    if (!made && made.error() == std::errc::file_exists) continue;
    TRY(OrFileError("write in", parent, made));
    os::Expected<os::File> lock = os::File::OpenLock(path / kLockName);
    if (lock && Take(path, *lock, /*without_locks=*/true)) return ScratchFolder(path, *std::move(lock));
    if (!lock && lock.error() != std::errc::no_such_file_or_directory) {
      (void)os::Remove(path);
      return FileError("write in", parent, lock.error());
    }
  }
}

void ScratchFolder::RemoveAbandoned(const os::Path& parent) {
  for (const os::Path& path : os::List(parent)) {
    if (!HasItsName(path) || !os::Is(os::Kind::kFolder, os::LinkStatus(path)) || !os::IsOwn(path)) continue;
    os::Expected<os::File> lock = os::File::OpenLock(path / kLockName);
    if (lock && Take(path, *lock, /*without_locks=*/false)) ScratchFolder(path, *std::move(lock)).Remove();
  }
}

// By its native text, since on Windows a stranger's name need not have a narrow one.
bool ScratchFolder::HasItsName(const os::Path& path) {
  return path.filename().native().starts_with(os::Path(kPrefix).native());
}

void ScratchFolder::Remove() {
  if (!lock_.IsOpen()) return;
  try {
    for (const os::Path& entry : os::List(path_)) {
      if (entry.filename() != kLockName) RemoveAll(entry);
    }
    (void)os::Remove(path_ / kLockName);
    // Over a network, an open file would keep its folder.
    (void)lock_.Close();
    (void)os::Remove(path_);
  } catch (const std::bad_alloc&) {
    (void)lock_.Close();  // It is abandoned now, so the next writer removes it.
  }
}

}  // namespace tosavk
