#include <windows.h>
// Only after windows.h.
#include <tlhelp32.h>

#include <cstdlib>

#include "tests/os/os.h"

namespace tosavk::test {

void SetVariable(const char* name, const char* value) { _putenv_s(name, value); }

size_t ThreadCount() {
  const std::shared_ptr<void> all(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0), CloseHandle);
  THREADENTRY32 thread{.dwSize = sizeof thread};
  size_t count = 0;
  for (BOOL found = Thread32First(all.get(), &thread); found; found = Thread32Next(all.get(), &thread))
    count += thread.th32OwnerProcessID == GetCurrentProcessId();
  return count;
}

int64_t HeapBytesInUse() {
  const HANDLE heap = GetProcessHeap();
  int64_t bytes = 0;
  HeapLock(heap);
  for (PROCESS_HEAP_ENTRY entry{}; HeapWalk(heap, &entry);)
    bytes += entry.wFlags & PROCESS_HEAP_ENTRY_BUSY ? entry.cbData : 0;
  HeapUnlock(heap);
  return bytes;
}

size_t PageBytes() {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwPageSize;
}

bool SetAccessible(std::span<const std::byte> pages, bool is_accessible) {
  DWORD before = 0;
  return pages.empty() || VirtualProtect(const_cast<std::byte*>(pages.data()), pages.size(),
                                         is_accessible ? PAGE_READWRITE : PAGE_NOACCESS, &before);
}

Obstacle ObstructWriting(const std::filesystem::path& file) {
  const HANDLE held =
      CreateFileW(file.c_str(), GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING, 0, nullptr);
  return {{held, CloseHandle}, "another program has it open"};
}

}  // namespace tosavk::test
