// Pipelines in memory, for programs whose kernels are equal. Any thread may use it.
#pragma once

#include <list>
#include <map>
#include <mutex>

#include "vulkan/native/pipelines.h"

namespace tosavk::vulkan {

class PipelineCache {
 public:
  explicit PipelineCache(size_t max_unused) : max_unused_(max_unused) {}

  // `key` is a digest of all that the pipeline depends on. Null if there is none.
  std::shared_ptr<const Pipeline> Find(const Digest& key);
  // Of two loads that made the same one, the first is remembered.
  void Add(const Digest& key, std::shared_ptr<const Pipeline> pipeline);
  // Of those that no program holds, drops all but the `max_unused` that were asked for last.
  void Trim() noexcept;

 private:
  using Entries = std::list<std::pair<Digest, std::shared_ptr<const Pipeline>>>;

  const size_t max_unused_;
  std::mutex mutex_;
  Entries entries_;  // The last asked for first.
  std::map<Digest, Entries::iterator> by_key_;
};

}  // namespace tosavk::vulkan
