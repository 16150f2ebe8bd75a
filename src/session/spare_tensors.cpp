#include "session/spare_tensors.h"

#include <algorithm>
#include <bit>

#include "backend/growth.h"
#include "base/result.h"
#include "session/inputs.h"
#include "session/tensor_state.h"

namespace tosavk {
namespace {

// Beyond these, there is a spare set only for each one in use. So steady callers allocate nothing, and a
// burst leaves nothing behind.
constexpr size_t kIdleSpares = 2;

// Staging takes a submission, which a small tensor saves in memory that the host reaches. Reading that is
// slow.
constexpr uint64_t kMostSharedInputBytes = 4096, kMostSharedOutputBytes = 64;

// The classes of a stage may have other outputs.
bool IsAlike(const Port& a, const Port& b) {
  return a.shape == b.shape && a.dtype == b.dtype && a.is_wide == b.is_wide && a.name == b.name;
}

}  // namespace

std::shared_ptr<SpareTensors> SpareTensors::Create(const Device& device) {
  const auto spares = std::make_shared<SpareTensors>();
  StateOf(device).evictor.Add(spares);
  return spares;
}

SpareTensors::Set SpareTensors::Take(size_t slots) {
  const std::lock_guard lock(mutex_);
  // So that returning a set cannot fail.
  sets_.reserve(std::bit_ceil(sets_.size() + sets_in_use_ + 1));
  const auto is_held = [](const std::optional<Tensor>& tensor) {
    return tensor && tensor->state_.use_count() > 1;
  };
  const auto is_free = [&](const Set& set) { return std::ranges::none_of(set, is_held); };
  auto chosen = std::ranges::find_last_if(sets_, is_free).begin();
  // A caller often holds the last run's outputs until it has the next one's. Two sets then take turns.
  if (chosen == sets_.end()) chosen = sets_.size() < kIdleSpares ? sets_.emplace(chosen) : sets_.begin();
  if (chosen->size() < slots) chosen->resize(slots);
  Set set = std::move(*chosen);
  sets_.erase(chosen);
  std::ranges::replace_if(set, is_held, std::nullopt);
  ++sets_in_use_;
  return set;
}

void SpareTensors::Return(Set set) noexcept {
  const std::lock_guard lock(mutex_);
  --sets_in_use_;
  if (!std::ranges::all_of(set, std::logical_not())) sets_.push_back(std::move(set));
  while (sets_.size() > kIdleSpares + sets_in_use_) sets_.pop_back();
}

bool SpareTensors::Drop() {
  const std::lock_guard lock(mutex_);
  const bool had_any = !sets_.empty();
  sets_.clear();
  return had_any;
}

Result<> SpareTensors::Fit(const Device& device, const Port& port, const TensorType& type,
                           std::optional<Tensor>& spare, bool is_input) {
  if (spare && HasType(*spare, type) && IsAlike(spare->port(), port)) return {};
  const uint64_t bytes = TRY(DenseBytes(type));
  std::shared_ptr<const OwnedBuffer> memory = spare ? spare->state_->memory : nullptr;
  spare.reset();
  const auto allocate = [&](uint64_t size, bool evicts) {
    return AllocateOwned(device, size, evicts,
                         size <= (is_input ? kMostSharedInputBytes : kMostSharedOutputBytes));
  };
  if (memory && memory->bytes < bytes) {
    const uint64_t roomy = backend::Grown(memory->bytes);
    memory = nullptr;
    if (roomy > bytes) memory = allocate(roomy, /*evicts=*/false).value_or(nullptr);
  }
  if (!memory) memory = TRY(allocate(bytes, /*evicts=*/true));
  spare = Tensor(std::make_shared<const Tensor::State>(std::move(memory), port, type, bytes));
  return {};
}

}  // namespace tosavk
