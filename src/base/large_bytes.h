// Room for a whole model.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tosavk {

// Zeros, on huge pages where the kernel has them: faulting in small ones takes longer than reading the file.
inline std::vector<std::byte> LargeBytes(size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  std::vector<std::byte> bytes;
  bytes.reserve(size);
  if (size >= 2 * kHugePage) {
    const size_t lead = -reinterpret_cast<uintptr_t>(bytes.data()) % kHugePage;
    madvise(bytes.data() + lead, (size - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace tosavk
