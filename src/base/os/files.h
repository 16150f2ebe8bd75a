// The file system, alike on Linux, macOS and Windows. Narrow paths are UTF-8 on Windows.
//
// Of std::filesystem, only `path` is used elsewhere. Its operations on Windows see no links and stop at 260
// characters, and a stream keeps its file from being replaced.
#pragma once

#include <cstdint>
#include <expected>
#include <filesystem>
#include <memory>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

namespace tosavk::os {

using Path = std::filesystem::path;
using Mode = std::filesystem::perms;

template <typename T = void>
using Expected = std::expected<T, std::errc>;

inline constexpr Mode kPrivateFile{0600}, kSharedFile{0666}, kPrivateFolder{0700}, kSharedFolder{0777};

// Another program has the file open, and does not share it.
inline constexpr std::errc kInUse = std::errc::text_file_busy;

enum class Kind : uint8_t { kFile, kFolder, kLink, kPipe, kDevice };

struct FileStatus {
  Kind kind = Kind::kFile;
  std::pair<uint64_t, uint64_t> identity;  // The volume, and the file's number in it.
  uint64_t size = 0;
  int64_t last_write = 0, last_change = 0;  // In the system's own units. The second cannot be set back.

  // What moves `last_change`, apart from a write and a new name.
  struct Attributes {
    uint64_t links = 0;
    uint32_t mode = 0, owner = 0, group = 0;
    bool operator==(const Attributes&) const = default;
  } attributes;
};

// An open file. Others may go on to write, rename, replace or delete it, and no other program inherits it.
class File {
 public:
  static Expected<File> Open(const Path& path);
  // For writing. There must be no such file yet. The umask applies to `mode`.
  static Expected<File> Create(const Path& path, Mode mode);
  // For writing to a pipe, a device, or what `NamesOwnStream`.
  static Expected<File> OpenStream(const Path& path);
  // For `TryLock`. It is made if it is missing, and must not be a link.
  static Expected<File> OpenLock(const Path& path);

  File(File&& other) noexcept : handle_(std::exchange(other.handle_, kNone)) {}
  ~File() { (void)Close(); }

  bool IsOpen() const { return handle_ != kNone; }
  Expected<FileStatus> Status() const;

  // These give the number of bytes, which may be less than all. Reading gives zero at the end.
  Expected<size_t> Read(std::span<std::byte> out) const;
  Expected<size_t> ReadAt(uint64_t offset, std::span<std::byte> out) const;
  Expected<size_t> Write(std::span<const std::byte> bytes) const;

  // Its first `size` bytes, for reading.
  Expected<std::shared_ptr<const void>> Map(uint64_t size) const;
  // False if another holds the lock. Closing the file, or dying, releases it.
  Expected<bool> TryLock() const;
  // Gives a private file the owner and permissions of `original`, as far as nobody gains access by that.
  void CopyAccess(const Path& original) const;
  // Waits until its bytes are on the disk.
  Expected<> Flush() const;
  // Fails if a write has failed after all, as it may on a network.
  Expected<> Close();

 private:
  static constexpr intptr_t kNone = -1;

  explicit File(intptr_t handle) : handle_(handle) {}

  intptr_t handle_;
};

Expected<FileStatus> Status(const Path& path);
// Of a link itself, and not of what it leads to.
Expected<FileStatus> LinkStatus(const Path& path);
// The paths of all that is in a folder, or none if it cannot be read.
std::vector<Path> List(const Path& folder);

Path Absolute(const Path& path);
// Absolute, and with no link in it. Its last parts need not exist.
Expected<Path> Canonical(const Path& path);
// What a symbolic link holds, which may be relative to its folder.
Expected<Path> ReadLink(const Path& path);
// Whether it stands for a file that this process has open, as /dev/fd/1 does.
bool NamesOwnStream(const Path& path);

// Whether this user may write a file, or make files in a folder.
Expected<> CheckWritable(const Path& path);
// Windows has only kPrivateFile and kSharedFile.
Expected<Mode> ModeOf(const Path& path);
// Whether this user owns it. A link is not followed.
bool IsOwn(const Path& path);
// Takes the rights of others from what this user owns. A link is not followed.
void MakePrivate(const Path& path);
// For a new file that was moved out of a private folder: gives it the access that it would have had if it had
// been made with kSharedFile where it now lies.
void InheritAccess(const Path& path);

Expected<> MakeFolder(const Path& path, Mode mode);
Expected<> MakeHardLink(const Path& existing, const Path& link);
// Replaces any file at `to` at once. Its readers keep its bytes, or where they cannot, this gives kInUse.
Expected<> Rename(const Path& from, const Path& to);
// A file, a link or an empty folder.
Expected<> Remove(const Path& path);
// Sets the time of its last write to now.
void Touch(const Path& path);
// Waits for the lock, which lasts until this thread drops the result, or dies.
Expected<std::shared_ptr<void>> LockFolder(const Path& folder);

inline bool Exists(const Path& path) { return Status(path).has_value(); }

inline bool Is(Kind kind, const Expected<FileStatus>& status) { return status && status->kind == kind; }

inline bool IsSameFile(const Expected<FileStatus>& a, const Expected<FileStatus>& b) {
  return a && b && a->identity == b->identity;
}

}  // namespace tosavk::os
