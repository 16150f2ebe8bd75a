#include "backend/budget.h"

#include <algorithm>

#include "tosavk/limits.h"

namespace tosavk::backend {

bool LacksRoom(const Error& error) {
  return error.code == ErrorCode::kOutOfMemory ||
         (error.code == ErrorCode::kResourceLimit && LimitPassed(error).empty());
}

std::pair<uint64_t, uint64_t> MemoryBudget::HeldAndPeak() const {
  const std::lock_guard lock(mutex_);
  return {held_, peak_};
}

Charge& Charge::operator=(Charge&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Charge::~Charge() {
  if (!bytes_) return;
  const std::lock_guard lock(budget_->mutex_);
  budget_->held_ -= bytes_;
}

Charge Charge::Split(uint64_t bytes) {
  Charge part(*budget_);
  part.bytes_ = std::min(bytes, bytes_);
  bytes_ -= part.bytes_;
  return part;
}

Result<> Charge::Set(uint64_t bytes, std::string_view what) {
  const std::lock_guard lock(budget_->mutex_);
  const uint64_t others = budget_->held_ - bytes_, left = budget_->limit_ - others;
  if (bytes > left) {
    return Fail(ErrorCode::kResourceLimit, "{} takes {} bytes, and {} are left of the memory budget of {}",
                what, bytes, left, budget_->limit_);
  }
  bytes_ = bytes;
  budget_->held_ = others + bytes;
  budget_->peak_ = std::max(budget_->peak_, budget_->held_);
  return {};
}

}  // namespace tosavk::backend
