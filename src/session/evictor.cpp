#include "session/evictor.h"

#include "session/shape_cache.h"

namespace tosavk {
namespace {

template <typename T>
void AddTo(std::vector<std::weak_ptr<T>>& list, const std::shared_ptr<T>& added) {
  std::erase_if(list, [](const std::weak_ptr<T>& entry) { return entry.expired(); });
  list.push_back(added);
}

}  // namespace

void Evictor::Add(const std::shared_ptr<SpareTensors>& spares) {
  const std::lock_guard lock(mutex_);
  AddTo(spares_, spares);
}

void Evictor::Add(const std::shared_ptr<ShapeCache>& cache) {
  const std::lock_guard lock(mutex_);
  AddTo(caches_, cache);
}

void Evictor::Evict(int round) {
  const std::lock_guard lock(mutex_);
  bool had_spares = false;
  for (const std::weak_ptr<SpareTensors>& entry : spares_) {
    if (const auto spares = entry.lock()) had_spares |= spares->Drop();
  }
  for (const std::weak_ptr<ShapeCache>& entry : caches_) {
    if (const auto cache = entry.lock()) had_spares |= cache->DropIdleShapes();
  }
  if (had_spares) ++count_;
  if (had_spares && round == 0) return;
  for (int left = 1 << std::max(round - 1, 0); left > 0 && DropOldestClass(); --left) ++count_;
}

bool Evictor::DropOldestClass() {
  std::shared_ptr<ShapeCache> oldest;
  auto least = ShapeCache::Clock::time_point::max();
  for (const std::weak_ptr<ShapeCache>& entry : caches_) {
    const auto cache = entry.lock();
    const auto used = cache ? cache->OldestIdleClass() : std::nullopt;
    if (used && *used < least) std::tie(oldest, least) = std::pair(cache, *used);
  }
  if (oldest) oldest->DropOldestIdleClass();
  return oldest != nullptr;
}

}  // namespace tosavk
