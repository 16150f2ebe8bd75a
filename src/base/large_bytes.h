// Room for a whole model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/os/process.h"

namespace tosavk {

// For memory that is not yet touched: faulting in small pages takes longer than reading a file into them.
inline void AskForHugePages(std::span<std::byte> room) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (room.size() < 2 * kHugePage) return;
  const size_t lead = -reinterpret_cast<uintptr_t>(room.data()) % kHugePage;
  os::AdviseHugePages(room.subspan(lead, (room.size() - lead) / kHugePage * kHugePage));
}

// Zeros, on huge pages where the kernel has them.
inline std::vector<std::byte> LargeBytes(size_t size) {
  std::vector<std::byte> bytes;
  bytes.reserve(size);
  AskForHugePages({bytes.data(), size});
  bytes.resize(size);
  return bytes;
}

}  // namespace tosavk
