// The device memory that programs of one context have in common: weights, variables and arenas.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "backend/budget.h"
#include "vulkan/runtime.h"

namespace tosavk::backend {

// It lasts as long as the last program that uses it, and the budget counts it once.
struct SharedMemory {
  Charge charge;
  std::unique_ptr<vulkan::Memory> memory;
  uint64_t bytes = 0;
};

// The arena of programs whose runs never overlap. Each run takes the buffers of the moment, so one that has
// been outgrown goes with its last run. Any thread may use it.
class SharedArena {
 public:
  // More than one only where the device limits their size.
  using Buffers = std::vector<std::shared_ptr<SharedMemory>>;

  Buffers Get() const;
  // Takes those that are larger than its own.
  void Grow(const Buffers& buffers);
  // Makes it large enough for the plan, with room to spare if there is that much.
  Result<> Reserve(const compiler::Plan& plan, vulkan::Device& device, MemoryBudget& budget);

 private:
  mutable std::mutex mutex_;
  Buffers buffers_;
};

// The weights that a context's programs hold. Any thread may use it.
class WeightStore {
 public:
  std::shared_ptr<SharedMemory> Find(const Digest& key) const;
  // For weights that are whole. Of two loads that made the same one, the first is remembered.
  void Add(const std::map<Digest, std::shared_ptr<SharedMemory>>& weights);

 private:
  mutable std::mutex mutex_;
  std::map<Digest, std::weak_ptr<SharedMemory>> weights_;
};

struct SharedVariable {
  TensorInfo info;
  std::shared_ptr<SharedMemory> memory;
};

// What one load takes from others, and then what it has to give.
class Sharing {
 public:
  // With no store, the program has its weights to itself. `offered` are the variables of another program.
  // Likewise with no arena.
  explicit Sharing(WeightStore* store = nullptr, const std::vector<SharedVariable>* offered = nullptr,
                   SharedArena* arena = nullptr)
      : store_(store), offered_(offered), arena_(arena) {}

  bool SharesArena() const { return arena_; }

  // Fails if variables are offered, unless those with the same name agree and there is at least one.
  Result<> MatchVariables(const std::vector<TensorInfo>& variables);
  // For compiler::Options.
  std::function<bool(const Digest&)> WeightLookup();

  struct Existing {
    uint64_t resident = 0, arena = 0;
  };
  // Notes the plan's shared buffers, and gives the bytes of those that exist already.
  Existing Adopt(const compiler::Plan& plan);
  // Makes the others, for which `charge` has counted.
  Result<std::vector<vulkan::LentBuffer>> Lend(vulkan::Device& device, Charge& charge);
  // Once the program is initialized. Gives its variables.
  std::vector<SharedVariable> Publish() &&;

  // Of the shared buffers, old and new.
  uint64_t bytes() const { return bytes_; }

 private:
  // Null for a buffer that is not shared.
  std::shared_ptr<SharedMemory>* PlaceOf(size_t index);

  WeightStore* store_;
  const std::vector<SharedVariable>* offered_;
  SharedArena* arena_;
  std::vector<compiler::Buffer> buffers_;
  uint64_t bytes_ = 0;
  // Null until it is found or made.
  std::map<Digest, std::shared_ptr<SharedMemory>> weights_;
  std::vector<SharedVariable> variables_;
  std::map<size_t, std::shared_ptr<SharedMemory>> arenas_;  // By the plan's index.
};

}  // namespace tosavk::backend
