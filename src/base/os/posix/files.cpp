#include "base/os/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "base/os/posix/native.h"
#include "base/result.h"

namespace tosavk::os {
namespace {

namespace fs = std::filesystem;

std::unexpected<std::errc> LastError() { return std::unexpected(std::errc{errno}); }

Expected<> Check(int result) { return result == 0 ? Expected<>() : LastError(); }

Expected<size_t> Count(ssize_t count) {
  return count >= 0 ? Expected<size_t>(static_cast<size_t>(count)) : LastError();
}

Expected<int> Opened(int file) { return file >= 0 ? Expected<int>(file) : LastError(); }

// macOS refuses more.
size_t AtOnce(size_t bytes) { return std::min<size_t>(bytes, INT_MAX); }

int Number(intptr_t handle) { return static_cast<int>(handle); }

int64_t Nanoseconds(timespec time) {
  // Unsigned, since a file may bear any year.
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

Kind KindOf(mode_t mode) {
  if (S_ISREG(mode)) return Kind::kFile;
  if (S_ISDIR(mode)) return Kind::kFolder;
  if (S_ISLNK(mode)) return Kind::kLink;
  return S_ISCHR(mode) || S_ISBLK(mode) ? Kind::kDevice : Kind::kPipe;
}

template <typename Subject>
Expected<FileStatus> StatusBy(int (*call)(Subject, struct stat*), Subject subject) {
  struct stat s{};
  if (call(subject, &s) != 0) return LastError();
  return FileStatus{.kind = KindOf(s.st_mode),
                    .identity = {s.st_dev, s.st_ino},
                    .size = static_cast<uint64_t>(s.st_size),
                    .last_write = Nanoseconds(LastWrite(s)),
                    .last_change = Nanoseconds(LastChange(s)),
                    .attributes = {s.st_nlink, s.st_mode, s.st_uid, s.st_gid}};
}

Expected<Path> PathOrError(Path path, const std::error_code& error) {
  return error ? std::unexpected(std::errc{error.value()}) : Expected<Path>(std::move(path));
}

}  // namespace

Expected<File> File::Open(const Path& path) {
  return File(TRY(Opened(open(path.c_str(), O_RDONLY | O_CLOEXEC))));
}

Expected<File> File::Create(const Path& path, Mode mode) {
  return File(
      TRY(Opened(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, static_cast<mode_t>(mode)))));
}

Expected<File> File::OpenStream(const Path& path) {
  if (NamesOwnStream(path)) return File(TRY(Opened(fcntl(std::stoi(path.filename()), F_DUPFD_CLOEXEC, 0))));
  return File(TRY(Opened(open(path.c_str(), O_WRONLY | O_CLOEXEC))));
}

// For writing, since only then does its lock reach the other hosts of a network's file system.
Expected<File> File::OpenLock(const Path& path) {
  return File(TRY(Opened(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600))));
}

Expected<FileStatus> File::Status() const { return StatusBy(fstat, Number(handle_)); }

Expected<size_t> File::Read(std::span<std::byte> out) const {
  return Count(read(Number(handle_), out.data(), AtOnce(out.size())));
}

Expected<size_t> File::ReadAt(uint64_t offset, std::span<std::byte> out) const {
  return Count(pread(Number(handle_), out.data(), AtOnce(out.size()), static_cast<off_t>(offset)));
}

Expected<size_t> File::Write(std::span<const std::byte> bytes) const {
  return Count(write(Number(handle_), bytes.data(), AtOnce(bytes.size())));
}

Expected<std::shared_ptr<const void>> File::Map(uint64_t size) const {
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, Number(handle_), 0);
  if (start == MAP_FAILED) return LastError();
  return std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); });
}

Expected<bool> File::TryLock() const {
  if (flock(Number(handle_), LOCK_EX | LOCK_NB) == 0) return true;
  return errno == EWOULDBLOCK ? Expected<bool>(false) : LastError();
}

// If the group or the access control list cannot be kept, the group loses its rights.
void File::CopyAccess(const Path& original) const {
  struct stat old{};
  if (stat(original.c_str(), &old) != 0) return;
  const int file = Number(handle_);
  bool is_kept =
      fchown(file, old.st_uid, old.st_gid) == 0 || fchown(file, static_cast<uid_t>(-1), old.st_gid) == 0;
  is_kept &= CopyAccessList(original.c_str(), file);
  fchmod(file, old.st_mode & (is_kept ? 0777 : 0707));
}

Expected<> File::Flush() const { return FlushToDisk(Number(handle_)) ? Expected<>() : LastError(); }

Expected<> File::Close() { return Check(IsOpen() ? close(Number(std::exchange(handle_, kNone))) : 0); }

Expected<FileStatus> Status(const Path& path) { return StatusBy(stat, path.c_str()); }
Expected<FileStatus> LinkStatus(const Path& path) { return StatusBy(lstat, path.c_str()); }

std::vector<Path> List(const Path& folder) {
  std::vector<Path> paths;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error))
    paths.push_back(it->path());
  return paths;
}

Path Absolute(const Path& path) {
  std::error_code error;
  return PathOrError(fs::absolute(path, error), error).value_or(path);
}

Expected<Path> Canonical(const Path& path) {
  std::error_code error;
  return PathOrError(fs::weakly_canonical(Absolute(path), error), error);
}

Expected<Path> ReadLink(const Path& path) {
  std::error_code error;
  return PathOrError(fs::read_symlink(path, error), error);
}

bool NamesOwnStream(const Path& path) {
  return IsSameFile(Status(Absolute(path).parent_path()), Status("/dev/fd")) && LinkStatus(path);
}

Expected<> CheckWritable(const Path& path) {
  return Check(access(path.c_str(), Is(Kind::kFolder, Status(path)) ? W_OK | X_OK : W_OK));
}

Expected<Mode> ModeOf(const Path& path) {
  return Status(path).transform([](const FileStatus& s) { return Mode{s.attributes.mode} & Mode::all; });
}

bool IsOwn(const Path& path) {
  const Expected<FileStatus> status = LinkStatus(path);
  return status && status->attributes.owner == geteuid();
}

void MakePrivate(const Path& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || S_ISLNK(status.st_mode)) return;
  if (status.st_uid == geteuid() && (status.st_mode & 077) != 0) chmod(path.c_str(), status.st_mode & 0700);
}

// A private folder hands down what its parent does.
void InheritAccess(const Path&) {}

Expected<> MakeFolder(const Path& path, Mode mode) {
  return Check(mkdir(path.c_str(), static_cast<mode_t>(mode)));
}

Expected<> MakeHardLink(const Path& existing, const Path& link) {
  return Check(::link(existing.c_str(), link.c_str()));
}

Expected<> Rename(const Path& from, const Path& to) { return Check(::rename(from.c_str(), to.c_str())); }

Expected<> Remove(const Path& path) { return Check(::remove(path.c_str())); }

void Touch(const Path& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

Expected<std::shared_ptr<void>> LockFolder(const Path& folder) {
  const int file = TRY(Opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
  const std::shared_ptr<void> lock(nullptr, [file](void*) { close(file); });
  if (flock(file, LOCK_EX) != 0) return LastError();
  return lock;
}

}  // namespace tosavk::os
