#include "vulkan/memory_types.h"

#include <algorithm>
#include <array>
#include <optional>

namespace tosavk::vulkan {
namespace {

// Preferences, the weightiest first.
using Merit = std::array<bool, 3>;

std::optional<Merit> Judge(const MemoryType& type, Purpose purpose, uint64_t largest_local_heap) {
  if (type.flags > 0xf) return std::nullopt;
  const bool local = type.flags & MemoryType::kLocal, visible = type.flags & MemoryType::kVisible;
  const bool coherent = type.flags & MemoryType::kCoherent, cached = type.flags & MemoryType::kCached;
  // Without a resizable BAR the host sees device memory through a small heap. Whatever fills it
  // leaves none for those who need it, and makes the driver page.
  const bool window = local && visible && type.heap_bytes <= largest_local_heap / 4;
  switch (purpose) {
    case Purpose::kHost:
      if (visible && coherent && !window) return Merit{cached, !local};
      break;
    case Purpose::kDevice:
      if (local && !window) return Merit{type.heap_bytes == largest_local_heap, !visible};
      break;
    case Purpose::kShared:
      // The contract asks only that the host sees it and kernels can bind it.
      if (visible && !window) return Merit{local, cached, coherent};
      break;
    case Purpose::kStaging:
      if (visible && !window) return Merit{cached, !local, coherent};
      break;
    case Purpose::kTable:
      if (visible) return Merit{local, coherent, !cached};
      break;
  }
  return std::nullopt;
}

}  // namespace

std::vector<uint32_t> RankMemoryTypes(std::span<const MemoryType> types, Purpose purpose) {
  uint64_t largest = 0;
  for (const MemoryType& type : types) {
    if (type.flags & MemoryType::kLocal) largest = std::max(largest, type.heap_bytes);
  }
  // A window is the last resort of a device that has no other memory for the purpose.
  std::vector<uint32_t> ranked;
  for (const uint64_t heap : {largest, uint64_t{0}}) {
    const auto merit = [&](uint32_t i) { return Judge(types[i], purpose, heap); };
    for (uint32_t i = 0; i < types.size(); ++i) {
      if (merit(i)) ranked.push_back(i);
    }
    std::ranges::stable_sort(ranked, std::greater(), merit);
    if (!ranked.empty()) break;
  }
  return ranked;
}

}  // namespace tosavk::vulkan
