#include "vulkan/native/pipeline_cache.h"

namespace tosavk::vulkan {

std::shared_ptr<const Pipeline> PipelineCache::Find(const Digest& key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

void PipelineCache::Add(const Digest& key, std::shared_ptr<const Pipeline> pipeline) {
  Entries added{{key, std::move(pipeline)}};
  const std::lock_guard lock(mutex_);
  if (by_key_.try_emplace(key, added.begin()).second) entries_.splice(entries_.begin(), added);
}

void PipelineCache::Trim() noexcept {
  Entries dropped;  // Outlives the lock: the driver may be slow to free them.
  const std::lock_guard lock(mutex_);
  size_t unused = 0;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (entry->second.use_count() > 1 || ++unused <= max_unused_) continue;
    by_key_.erase(entry->first);
    dropped.splice(dropped.end(), entries_, entry);
  }
}

}  // namespace tosavk::vulkan
