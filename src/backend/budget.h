// The memory that a backend holds, and the limit on it.
#pragma once

#include <mutex>
#include <utility>

#include "base/result.h"

namespace tosavk::backend {

// Whether a call that failed so might work with more room.
bool LacksRoom(const Error& error);

class MemoryBudget {
 public:
  // Zero is no limit.
  explicit MemoryBudget(uint64_t limit) : limit_(limit ? limit : UINT64_MAX) {}

  std::pair<uint64_t, uint64_t> HeldAndPeak() const;

 private:
  friend class Charge;

  const uint64_t limit_;
  mutable std::mutex mutex_;
  uint64_t held_ = 0, peak_ = 0;
};

// One object's share of a budget, which it gives back when it goes.
class Charge {
 public:
  Charge() = default;
  explicit Charge(MemoryBudget& budget) : budget_(&budget) {}
  Charge(Charge&& other) noexcept { *this = std::move(other); }
  Charge& operator=(Charge&& other) noexcept;
  ~Charge();

  // Lowering it cannot fail. `what` starts the message.
  Result<> Set(uint64_t bytes, std::string_view what);
  // Hands so many of its bytes to another owner.
  Charge Split(uint64_t bytes);

 private:
  MemoryBudget* budget_ = nullptr;
  uint64_t bytes_ = 0;
};

}  // namespace tosavk::backend
