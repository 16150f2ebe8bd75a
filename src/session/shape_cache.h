// What a model with open sizes has been compiled into.
#pragma once

#include <chrono>
#include <future>
#include <list>
#include <mutex>

#include "session/compiled_model.h"

namespace tosavk {

using Shapes = std::span<const std::vector<int64_t>>;  // One for each input, in graph order.

// The result is only for loading, so it is not split even if its files would be.
Result<Model> FixShapes(const Model& model, Shapes shapes);

class ShapeCache {
 public:
  using Clock = std::chrono::steady_clock;
  using Compiled = Result<std::shared_ptr<CompiledModel>>;

  ShapeCache(Device device, Model model);

  // Threads that ask for one new shape share its compilation, and its failure. Drops the shape that was used
  // longest ago if there are too many.
  Compiled Get(Shapes shapes, const KeepWaiting& keep_waiting);
  // Of what `Get` gave last.
  std::shared_ptr<const ProgramInfo> LastInfo();

  // A shape is idle if the cache alone holds it. This gives the time of its last use.
  std::optional<Clock::time_point> OldestIdle();
  void DropOldestIdle();

 private:
  struct Entry {
    std::shared_ptr<CompiledModel> compiled;
    Clock::time_point used;
  };
  struct Compilation {
    std::vector<std::vector<int64_t>> shapes;
    std::shared_future<Compiled> result;
  };

  // These need the mutex. `Compile` lets go of it.
  std::shared_ptr<CompiledModel> Find(Shapes shapes);
  std::list<Entry>::iterator FindOldestIdle();
  Compiled Compile(Shapes shapes, std::unique_lock<std::mutex>& lock);

  const Device device_;
  const Model model_;
  const uint64_t arena_id_;  // That of all its shapes, and of no other program.
  std::mutex mutex_;
  std::list<Entry> entries_;  // The last used last.
  std::list<Compilation> compilations_;
  std::shared_ptr<const ProgramInfo> last_info_;
};

}  // namespace tosavk
