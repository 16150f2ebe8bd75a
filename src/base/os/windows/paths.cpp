#include "base/os/windows/native.h"
// Only after windows.h.
#include <winioctl.h>

#include <cstring>

#include "base/result.h"

namespace tosavk::os {
namespace {

constexpr std::wstring_view kLocal = LR"(\\?\)", kRemote = LR"(\\?\UNC\)", kDevice = LR"(\\.\)";

// REPARSE_DATA_BUFFER for a symbolic link, which only the headers for drivers declare.
struct LinkData {
  ULONG tag;
  USHORT length, reserved, target_offset, target_bytes, shown_offset, shown_bytes;
  ULONG flags;
  wchar_t names[MAXIMUM_REPARSE_DATA_BUFFER_SIZE / sizeof(wchar_t)];
};

}  // namespace

std::string Narrow(std::wstring_view text) {
  const int length = static_cast<int>(text.size());
  std::string narrow(3 * text.size(), '\0');
  narrow.resize(
      WideCharToMultiByte(CP_UTF8, 0, text.data(), length, narrow.data(), 3 * length, nullptr, nullptr));
  return narrow;
}

// It also settles ".." and the slashes, which an extended path may not have, and turns NUL into \\.\NUL.
Path Absolute(const Path& path) {
  return Filled([&](wchar_t* out, DWORD size) { return GetFullPathNameW(path.c_str(), size, out, nullptr); });
}

std::wstring Extended(const Path& path) {
  std::wstring full = Absolute(path);
  if (full.empty() || full.starts_with(kLocal) || full.starts_with(kDevice)) return full;
  return full.starts_with(LR"(\\)") ? full.replace(0, 2, kRemote) : full.insert(0, kLocal);
}

Path Ordinary(std::wstring path) {
  if (path.starts_with(kRemote)) return path.replace(0, kRemote.size(), LR"(\\)");
  return path.starts_with(kLocal) && path.find(L':') == kLocal.size() + 1 ? path.substr(kLocal.size()) : path;
}

Expected<Path> Canonical(const Path& path) {
  const Path full = Absolute(path);
  const Expected<Handle> file = OpenHandle(full, 0);
  if (!file && file.error() == std::errc::no_such_file_or_directory && full.has_relative_path())
    return TRY(Canonical(full.parent_path())) / full.filename();
  if (!file) return std::unexpected(file.error());
  const std::wstring final =
      Filled([&](wchar_t* out, DWORD size) { return GetFinalPathNameByHandleW(file->get(), out, size, 0); });
  // Some RAM disks and virtual drives have no such names, and no links either.
  return final.empty() ? full : Ordinary(final);
}

Expected<Path> ReadLink(const Path& path) {
  const Handle link = TRY(OpenHandle(path, 0, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT));
  const auto data = std::make_unique<LinkData>();
  DWORD size = 0;
  TRY(Check(DeviceIoControl(link.get(), FSCTL_GET_REPARSE_POINT, nullptr, 0, data.get(), sizeof *data, &size,
                            nullptr)));
  if (data->tag != IO_REPARSE_TAG_SYMLINK) return std::unexpected(std::errc::invalid_argument);
  std::wstring target(data->names + data->target_offset / 2, data->target_bytes / 2);
  if (target.starts_with(LR"(\??\)")) target[1] = L'\\';
  return Ordinary(target);
}

bool NamesOwnStream(const Path&) { return false; }

std::vector<Path> List(const Path& folder) {
  std::vector<Path> paths;
  WIN32_FIND_DATAW entry;
  const HANDLE first =
      folder.empty() ? INVALID_HANDLE_VALUE : FindFirstFileW(Extended(folder / "*").c_str(), &entry);
  if (first == INVALID_HANDLE_VALUE) return paths;
  const std::unique_ptr<void, decltype(&FindClose)> search(first, FindClose);
  do {
    if (const std::wstring_view name = entry.cFileName; name != L"." && name != L"..")
      paths.push_back(folder / name);
  } while (FindNextFileW(search.get(), &entry));
  return paths;
}

}  // namespace tosavk::os
