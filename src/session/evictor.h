// Makes room on a device, by dropping what its sessions keep only to be fast.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "tosavk/error.h"

namespace tosavk {

class ShapeCache;
class SpareTensors;

class Evictor {
 public:
  // Enough to drop more classes than a context holds by default.
  static constexpr int kRounds = 12;

  void Add(const std::shared_ptr<SpareTensors>& spares);
  void Add(const std::shared_ptr<ShapeCache>& cache);

  // Drops all spare tensors, and the idle programs that need no compiling to come back. From round 1 on, or
  // if there were none, it also drops the idle classes of shapes that were used longest ago: twice as many in
  // each round, since a load may plan the whole model before it fails.
  void Evict(int round);
  // Grows whenever anything has been dropped.
  uint64_t count() const { return count_; }

 private:
  bool DropOldestClass();

  std::mutex mutex_;
  std::vector<std::weak_ptr<SpareTensors>> spares_;
  std::vector<std::weak_ptr<ShapeCache>> caches_;
  std::atomic<uint64_t> count_ = 0;
};

}  // namespace tosavk
