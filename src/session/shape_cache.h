// The sessions that a model with open sizes has been compiled into.
#pragma once

#include <list>
#include <mutex>

#include "tosavk/session.h"

namespace tosavk {

class ShapeCache {
 public:
  explicit ShapeCache(Model model) : model_(std::move(model)) {}

  // `shapes` follows the inputs. Drops the session that was used longest ago if there are too many.
  Result<Session> Get(const Device& device, std::span<const std::vector<int64_t>> shapes);

 private:
  std::optional<Session> Find(std::span<const std::vector<int64_t>> shapes);

  const Model model_;
  std::mutex mutex_;
  std::list<Session> sessions_;  // The last used first.
};

}  // namespace tosavk
