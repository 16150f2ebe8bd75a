#include <algorithm>
#include <cstring>
#include <optional>

#include "base/os/windows/native.h"
#include "base/result.h"

namespace tosavk::os {
namespace {

HANDLE Native(intptr_t handle) {
  return reinterpret_cast<HANDLE>(handle);
}  // NOLINT(performance-no-int-to-ptr)
intptr_t Release(Handle handle) { return reinterpret_cast<intptr_t>(handle.release()); }

// Larger transfers fail on some network drives.
DWORD AtOnce(size_t bytes) { return static_cast<DWORD>(std::min<size_t>(bytes, 16 << 20)); }

uint64_t Join(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

Expected<size_t> ReadFrom(HANDLE file, std::span<std::byte> out, OVERLAPPED* place) {
  DWORD count = 0;
  if (ReadFile(file, out.data(), AtOnce(out.size()), &count, place)) return count;
  if (GetLastError() == ERROR_HANDLE_EOF || GetLastError() == ERROR_BROKEN_PIPE) return 0;
  return LastError();
}

Expected<FileStatus> StatusOf(HANDLE file) {
  if (const DWORD type = GetFileType(file); type != FILE_TYPE_DISK)
    return FileStatus{.kind = type == FILE_TYPE_PIPE ? Kind::kPipe : Kind::kDevice};
  BY_HANDLE_FILE_INFORMATION info;
  FILE_BASIC_INFO times;
  TRY(Check(GetFileInformationByHandle(file, &info) &&
            GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times)));
  return FileStatus{.kind = info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? Kind::kFolder : Kind::kFile,
                    .identity = {info.dwVolumeSerialNumber, Join(info.nFileIndexHigh, info.nFileIndexLow)},
                    .size = Join(info.nFileSizeHigh, info.nFileSizeLow),
                    .last_write = times.LastWriteTime.QuadPart,
                    .last_change = times.ChangeTime.QuadPart,
                    .attributes = {info.nNumberOfLinks, info.dwFileAttributes}};
}

// By its name, since opening a pipe uses up its server's connection.
std::optional<Kind> KindOfStream(const Path& path) {
  const std::wstring full = Extended(path);
  if (!full.starts_with(LR"(\\.\)") || full.find(L':') == 5) return {};
  return _wcsnicmp(full.c_str() + 4, LR"(pipe\)", 5) == 0 ? Kind::kPipe : Kind::kDevice;
}

// At once, and even if `to` is open. Only NTFS and ReFS can.
bool RenameAsPosix(const Path& from, const Path& to) {
  const Expected<Handle> file = OpenHandle(from, DELETE, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  const std::wstring name = Extended(to);
  const auto name_bytes = static_cast<DWORD>(name.size() * sizeof(wchar_t));
  std::vector<std::byte> room(sizeof(FILE_RENAME_INFO) + name_bytes);
  auto* info = reinterpret_cast<FILE_RENAME_INFO*>(room.data());
  info->Flags = FILE_RENAME_FLAG_REPLACE_IF_EXISTS | FILE_RENAME_FLAG_POSIX_SEMANTICS;
  info->FileNameLength = name_bytes;
  std::memcpy(room.data() + offsetof(FILE_RENAME_INFO, FileName), name.data(), name_bytes);
  return file &&
         SetFileInformationByHandle(file->get(), FileRenameInfoEx, info, static_cast<DWORD>(room.size()));
}

}  // namespace

std::unexpected<std::errc> LastError() {
  switch (const DWORD code = GetLastError()) {
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION: return std::unexpected(kInUse);
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
    case ERROR_BAD_PATHNAME: return std::unexpected(std::errc::no_such_file_or_directory);
    case ERROR_FILENAME_EXCED_RANGE: return std::unexpected(std::errc::filename_too_long);
    case ERROR_CANT_RESOLVE_FILENAME: return std::unexpected(std::errc::too_many_symbolic_link_levels);
    case ERROR_NO_DATA: return std::unexpected(std::errc::broken_pipe);
    default: {
      const std::error_condition known =
          std::system_category().default_error_condition(static_cast<int>(code));
      return std::unexpected(known.category() == std::generic_category() ? std::errc{known.value()}
                                                                         : std::errc::io_error);
    }
  }
}

Expected<Handle> OpenHandle(const Path& path, DWORD access, DWORD disposition, DWORD flags,
                            SECURITY_ATTRIBUTES* security) {
  const std::wstring name = Extended(path);
  const HANDLE file = CreateFileW(name.c_str(), access, kShareAll, security, disposition,
                                  flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file == INVALID_HANDLE_VALUE) return LastError();
  return Handle(file);
}

Expected<File> File::Open(const Path& path) { return File(Release(TRY(OpenHandle(path, GENERIC_READ)))); }

Expected<File> File::Create(const Path& path, Mode mode) {
  NewSecurity security = TRY(NewSecurity::For(mode));
  return File(Release(TRY(OpenHandle(path, GENERIC_WRITE, CREATE_NEW, 0, security.get()))));
}

Expected<File> File::OpenStream(const Path& path) {
  return File(Release(TRY(OpenHandle(path, GENERIC_WRITE))));
}

Expected<File> File::OpenLock(const Path& path) {
  return File(Release(
      TRY(OpenHandle(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT))));
}

Expected<FileStatus> File::Status() const { return StatusOf(Native(handle_)); }

Expected<size_t> File::Read(std::span<std::byte> out) const {
  return ReadFrom(Native(handle_), out, nullptr);
}

Expected<size_t> File::ReadAt(uint64_t offset, std::span<std::byte> out) const {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return ReadFrom(Native(handle_), out, &place);
}

Expected<size_t> File::Write(std::span<const std::byte> bytes) const {
  DWORD count = 0;
  TRY(Check(WriteFile(Native(handle_), bytes.data(), AtOnce(bytes.size()), &count, nullptr)));
  return count;
}

Expected<std::shared_ptr<const void>> File::Map(uint64_t size) const {
  const Handle section(CreateFileMappingW(Native(handle_), nullptr, PAGE_READONLY, 0, 0, nullptr));
  const void* start = section ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, size) : nullptr;
  if (!start) return LastError();
  return std::shared_ptr<const void>(start, UnmapViewOfFile);
}

Expected<bool> File::TryLock() const {
  OVERLAPPED place{};
  if (LockFileEx(Native(handle_), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &place))
    return true;
  return GetLastError() == ERROR_LOCK_VIOLATION ? Expected<bool>(false) : LastError();
}

Expected<> File::Flush() const { return Check(FlushFileBuffers(Native(handle_))); }

Expected<> File::Close() { return Check(!IsOpen() || CloseHandle(Native(std::exchange(handle_, kNone)))); }

Expected<FileStatus> Status(const Path& path) {
  if (const std::optional<Kind> kind = KindOfStream(path)) return FileStatus{.kind = *kind};
  return StatusOf(TRY(OpenHandle(path, 0)).get());
}

// A junction counts as a link. A file that a cloud's client keeps is a reparse point too, but does not.
Expected<FileStatus> LinkStatus(const Path& path) {
  if (KindOfStream(path)) return Status(path);
  const Handle file = TRY(OpenHandle(path, 0, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT));
  FileStatus status = TRY(StatusOf(file.get()));
  FILE_ATTRIBUTE_TAG_INFO info{};
  if (status.attributes.mode & FILE_ATTRIBUTE_REPARSE_POINT)
    TRY(Check(GetFileInformationByHandleEx(file.get(), FileAttributeTagInfo, &info, sizeof info)));
  if (IsReparseTagNameSurrogate(info.ReparseTag)) status.kind = Kind::kLink;
  return status;
}

// A file's readers need not let it be written, but must let it be moved, since it will be replaced.
Expected<> CheckWritable(const Path& path) {
  const FileStatus status = TRY(Status(path));
  if (status.kind == Kind::kFolder) TRY(OpenHandle(path, FILE_ADD_SUBDIRECTORY));
  if (status.kind != Kind::kFile) return {};
  if (status.attributes.mode & FILE_ATTRIBUTE_READONLY) return std::unexpected(std::errc::permission_denied);
  if (const Expected<Handle> opened = OpenHandle(path, FILE_WRITE_DATA); !opened && opened.error() != kInUse)
    return std::unexpected(opened.error());
  TRY(OpenHandle(path, DELETE));
  return {};
}

Expected<> MakeFolder(const Path& path, Mode mode) {
  NewSecurity security = TRY(NewSecurity::For(mode));
  const std::wstring name = Extended(path);
  return Check(CreateDirectoryW(name.c_str(), security.get()));
}

Expected<> MakeHardLink(const Path& existing, const Path& link) {
  return Check(CreateHardLinkW(Extended(link).c_str(), Extended(existing).c_str(), nullptr));
}

// Other file systems replace no file that is open. A cache's reader, or a virus scanner, is soon done with
// it.
Expected<> Rename(const Path& from, const Path& to) {
  constexpr int kAttempts = 20;
  for (int i = 0; i < kAttempts; ++i, Sleep(10)) {
    if (RenameAsPosix(from, to)) return {};
    const Expected<> moved =
        Check(MoveFileExW(Extended(from).c_str(), Extended(to).c_str(), MOVEFILE_REPLACE_EXISTING));
    if (moved) return {};
    const bool is_held = moved.error() == std::errc::permission_denied && Is(Kind::kFile, LinkStatus(to));
    if (!is_held && moved.error() != kInUse) return moved;
  }
  return std::unexpected(kInUse);
}

// With POSIX's semantics, the name goes even while the file is open. Only NTFS and ReFS have them.
Expected<> Remove(const Path& path) {
  const Handle file = TRY(OpenHandle(path, DELETE, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT));
  FILE_DISPOSITION_INFO_EX now{FILE_DISPOSITION_FLAG_DELETE | FILE_DISPOSITION_FLAG_POSIX_SEMANTICS |
                               FILE_DISPOSITION_FLAG_IGNORE_READONLY_ATTRIBUTE};
  FILE_DISPOSITION_INFO at_close{TRUE};
  return Check(SetFileInformationByHandle(file.get(), FileDispositionInfoEx, &now, sizeof now) ||
               SetFileInformationByHandle(file.get(), FileDispositionInfo, &at_close, sizeof at_close));
}

void Touch(const Path& path) {
  FILETIME now;
  GetSystemTimeAsFileTime(&now);
  if (const Expected<Handle> file = OpenHandle(path, FILE_WRITE_ATTRIBUTES))
    SetFileTime(file->get(), nullptr, nullptr, &now);
}

// A folder cannot be locked, so a mutex bears its identity.
Expected<std::shared_ptr<void>> LockFolder(const Path& folder) {
  const auto [volume, number] = TRY(Status(folder)).identity;
  Handle mutex(CreateMutexA(nullptr, FALSE, Format(R"(Global\tosavk-{:x}-{:x})", volume, number).c_str()));
  if (!mutex || WaitForSingleObject(mutex.get(), INFINITE) == WAIT_FAILED) return LastError();
  return std::shared_ptr<void>(mutex.release(), [](HANDLE held) {
    ReleaseMutex(held);
    CloseHandle(held);
  });
}

}  // namespace tosavk::os
