// What only tests ask of the system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

namespace tosavk::test {

void SetVariable(const char* name, const char* value);
size_t ThreadCount();
int64_t HeapBytesInUse();

size_t PageBytes();
// Whether touching these whole pages works, or ends the process.
bool SetAccessible(std::span<const std::byte> pages, bool is_accessible);

// While it lives, the file can be read, and replacing it fails with `cause` in the message.
struct Obstacle {
  std::shared_ptr<void> state;
  const char* cause;
};
Obstacle ObstructWriting(const std::filesystem::path& file);

}  // namespace tosavk::test
