// Compiled kernels on disk, one file each. It is only ever a shortcut: whatever cannot be read,
// trusted or written counts as a miss. Threads and processes may share a folder.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tosavk::vulkan {

struct CachedKernel {
  std::vector<uint32_t> spirv;
  std::vector<std::byte> pipeline;  // The data of a VkPipelineCache that holds this pipeline alone.
  bool operator==(const CachedKernel&) const = default;
};

class KernelCache {
 public:
  explicit KernelCache(std::string folder, uint64_t max_bytes = uint64_t{256} << 20)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  // `key` is all that the result depends on. It is stored whole and compared, so that a model which
  // makes two keys hash alike gains nothing.
  std::optional<CachedKernel> Find(std::string_view key) const;
  void Store(std::string_view key, const CachedKernel& kernel) const;
  // Removes the entries that were used longest ago, until the rest fit. That looks at every file, so after
  // the first time it waits until a sixteenth of the limit has been stored.
  void Trim() const;

 private:
  std::string folder_;
  uint64_t max_bytes_;
  mutable std::atomic<uint64_t> stored_ = 0, next_trim_ = 0;  // In bytes that this object has stored.
};

}  // namespace tosavk::vulkan
