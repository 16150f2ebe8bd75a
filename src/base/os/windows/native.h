// Win32's text, handles and errors.
#pragma once

#define WIN32_LEAN_AND_MEAN
// Windows 10 of 2018, which can replace and remove files as POSIX does.
#undef _WIN32_WINNT
#define _WIN32_WINNT 0x0A00
#define NTDDI_VERSION 0x0A000006
#include <windows.h>

#include <string>

#include "base/os/files.h"

namespace tosavk::os {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

struct LocalFreer {
  void operator()(void* memory) const { LocalFree(memory); }
};
template <typename T = void>
using Local = std::unique_ptr<T, LocalFreer>;

std::unexpected<std::errc> LastError();
inline Expected<> Check(BOOL succeeded) { return succeeded ? Expected<>() : LastError(); }

std::string Narrow(std::wstring_view text);

// For the calls that fill a buffer, and give the size that they need if it is too small. Empty if they fail.
std::wstring Filled(const auto& fill) {
  std::wstring text(MAX_PATH, L'\0');
  DWORD size = 0;
  while ((size = fill(text.data(), static_cast<DWORD>(text.size()))) >= text.size()) text.resize(2 * size);
  text.resize(size);
  return text;
}

// The form of a path that may pass 260 characters, whatever the system's settings and the program's manifest.
std::wstring Extended(const Path& path);
// The usual form of such a path.
Path Ordinary(std::wstring path);

inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

// Opens a file or a folder, and leaves others free to do anything with it.
Expected<Handle> OpenHandle(const Path& path, DWORD access, DWORD disposition = OPEN_EXISTING,
                            DWORD flags = 0, SECURITY_ATTRIBUTES* security = nullptr);

// What a new file or folder gets: if `mode` is private, access for this user alone, and else its folder's.
class NewSecurity {
 public:
  static Expected<NewSecurity> For(Mode mode);
  SECURITY_ATTRIBUTES* get() { return &attributes_; }

 private:
  Local<> descriptor_;
  SECURITY_ATTRIBUTES attributes_{.nLength = sizeof attributes_};
};

}  // namespace tosavk::os
