// The device memory that programs of one context have in common: weights, and variables.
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
  explicit Sharing(WeightStore* store = nullptr, const std::vector<SharedVariable>* offered = nullptr)
      : store_(store), offered_(offered) {}

  // Fails if variables are offered, unless those with the same name agree and there is at least one.
  Result<> MatchVariables(const std::vector<TensorInfo>& variables);
  // For compiler::Options.
  std::function<bool(const Digest&)> WeightLookup();

  // Notes the plan's shared buffers, and gives the bytes of those that exist already.
  uint64_t Adopt(const compiler::Plan& plan);
  // Makes the others, for which `charge` has counted.
  Result<std::vector<vulkan::LentBuffer>> Lend(vulkan::Device& device, Charge& charge);
  // Once the program is initialized. Gives its variables.
  std::vector<SharedVariable> Publish() &&;

  // Of the shared buffers, old and new.
  uint64_t bytes() const;

 private:
  std::shared_ptr<SharedMemory>* PlaceOf(const compiler::Buffer& buffer);

  WeightStore* store_;
  const std::vector<SharedVariable>* offered_;
  std::vector<compiler::Buffer> buffers_;
  // Null until it is found or made.
  std::map<Digest, std::shared_ptr<SharedMemory>> weights_;
  std::vector<SharedVariable> variables_;
};

}  // namespace tosavk::backend
