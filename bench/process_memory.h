#pragma once

#include <cstdint>
#include <fstream>
#include <string>
#include <string_view>

namespace tosavk::bench {

// A size from /proc/self/status, such as "VmHWM:". getrusage would not do: its peak includes the process
// that started this one.
inline uint64_t MemoryBytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  uint64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == field) status >> kibibytes;
  }
  return kibibytes << 10;
}

}  // namespace tosavk::bench
