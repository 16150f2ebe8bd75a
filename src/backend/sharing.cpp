#include "backend/sharing.h"

#include <algorithm>
#include <ranges>

#include "backend/growth.h"
#include "tosa/graph.h"

namespace tosavk::backend {

std::shared_ptr<SharedMemory> WeightStore::Find(const Digest& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = weights_.find(key);
  return found == weights_.end() ? nullptr : found->second.lock();
}

void WeightStore::Add(const std::map<Digest, std::shared_ptr<SharedMemory>>& weights) {
  const std::lock_guard lock(mutex_);
  std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });
  weights_.insert(weights.begin(), weights.end());
}

SharedArena::Buffers SharedArena::Get() const {
  const std::lock_guard lock(mutex_);
  return buffers_;
}

void SharedArena::Grow(const Buffers& buffers) {
  const std::lock_guard lock(mutex_);
  if (buffers_.size() < buffers.size()) buffers_.resize(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (!buffers_[i] || buffers_[i]->bytes < buffers[i]->bytes) buffers_[i] = buffers[i];
  }
}

Result<> SharedArena::Reserve(const compiler::Plan& plan, vulkan::Device& device, MemoryBudget& budget) {
  const auto allocate = [&](uint64_t bytes) -> Result<std::shared_ptr<SharedMemory>> {
    Charge charge(budget);
    TRY(charge.Set(bytes, "the arena"));
    auto memory = TRY(device.Allocate(bytes, compiler::kPlacementAlignment, MemoryDomain::kDevice));
    return std::make_shared<SharedMemory>(std::move(charge), std::move(memory), bytes);
  };
  Buffers buffers = Get();
  for (size_t next = 0; const compiler::Buffer& wanted : plan.buffers) {
    if (wanted.role != compiler::Buffer::Role::kArena) continue;
    std::shared_ptr<SharedMemory>& held = next < buffers.size() ? buffers[next] : buffers.emplace_back();
    ++next;
    if (held && held->bytes >= wanted.bytes) continue;
    const uint64_t roomy = std::min(Grown(held ? held->bytes : 0), device.Caps().max_allocation_bytes);
    auto larger = allocate(std::max(roomy, wanted.bytes));
    held = TRY(larger || roomy <= wanted.bytes ? std::move(larger) : allocate(wanted.bytes));
  }
  Grow(buffers);
  return {};
}

Result<> Sharing::MatchVariables(const std::vector<TensorInfo>& variables) {
  if (arena_ && !variables.empty())
    return Fail(ErrorCode::kIncompatible, "a program with variables cannot share an arena");
  for (const TensorInfo& info : variables) variables_.push_back({info});
  if (!offered_) return {};
  std::map<std::string_view, const SharedVariable*> by_name;
  for (const SharedVariable& other : *offered_) {
    if (!by_name.emplace(other.info.name, &other).second)
      return Fail(ErrorCode::kIncompatible, "the other program has two variables {}", Quote(other.info.name));
  }
  for (auto& [info, memory] : variables_) {
    const auto found = by_name.find(info.name);
    if (found == by_name.end()) continue;
    if (!found->second) return Fail(ErrorCode::kIncompatible, "there are two variables {}", Quote(info.name));
    const SharedVariable& other = *std::exchange(found->second, nullptr);
    if (other.info.dtype != info.dtype || other.info.shape != info.shape) {
      return Fail(ErrorCode::kIncompatible, "the variable {} is {}{}, but {}{} in the other program",
                  Quote(info.name), Name(info.dtype), tosa::ShapeText(SizesOf(info.shape)),
                  Name(other.info.dtype), tosa::ShapeText(SizesOf(other.info.shape)));
    }
    memory = other.memory;
  }
  if (std::ranges::any_of(variables_, [](const SharedVariable& own) { return own.memory != nullptr; }))
    return {};
  return Fail(ErrorCode::kIncompatible, "the two programs have no variable with the same name to share");
}

std::function<bool(const Digest&)> Sharing::WeightLookup() {
  if (!store_) return {};
  return [this](const Digest& key) {
    // The first answer stands, whatever other loads add meanwhile.
    const auto [entry, is_new] = weights_.try_emplace(key);
    if (is_new) entry->second = store_->Find(key);
    return entry->second != nullptr;
  };
}

std::shared_ptr<SharedMemory>* Sharing::PlaceOf(size_t index) {
  const compiler::Buffer& buffer = buffers_[index];
  if (arena_ && buffer.role == compiler::Buffer::Role::kArena) return &arenas_[index];
  if (buffer.weight) return &weights_[buffer.weight->key];
  return buffer.variable ? &variables_.at(*buffer.variable).memory : nullptr;
}

Sharing::Existing Sharing::Adopt(const compiler::Plan& plan) {
  buffers_ = plan.buffers;
  arenas_.clear();
  const SharedArena::Buffers held = arena_ ? arena_->Get() : SharedArena::Buffers();
  Existing existing;
  bytes_ = 0;
  for (size_t i = 0, next_arena = 0; i < buffers_.size(); ++i) {
    std::shared_ptr<SharedMemory>* place = PlaceOf(i);
    if (!place) continue;
    const bool is_arena = buffers_[i].role == compiler::Buffer::Role::kArena;
    if (is_arena && next_arena < held.size()) {
      if (const auto& arena = held[next_arena++]; arena->bytes >= buffers_[i].bytes) *place = arena;
    }
    bytes_ += buffers_[i].bytes;
    if (*place) (is_arena ? existing.arena : existing.resident) += buffers_[i].bytes;
  }
  return existing;
}

Result<std::vector<vulkan::LentBuffer>> Sharing::Lend(vulkan::Device& device, Charge& charge) {
  std::vector<vulkan::LentBuffer> lent;
  for (const compiler::Buffer& buffer : buffers_) {
    std::shared_ptr<SharedMemory>* place = PlaceOf(lent.size());
    if (!place) {
      lent.emplace_back();
      continue;
    }
    const bool is_filled = *place != nullptr;
    if (!is_filled) {
      auto memory = TRY(device.Allocate(buffer.bytes, compiler::kPlacementAlignment, MemoryDomain::kDevice));
      *place = std::make_shared<SharedMemory>(charge.Split(buffer.bytes), std::move(memory), buffer.bytes);
    }
    lent.push_back({{*place, (*place)->memory.get()}, is_filled});
  }
  return lent;
}

std::vector<SharedVariable> Sharing::Publish() && {
  // A plan that was given up may have asked for others.
  std::erase_if(weights_, [](const auto& entry) { return !entry.second; });
  if (store_) store_->Add(weights_);
  if (arena_) arena_->Grow(arenas_ | std::views::values | std::ranges::to<std::vector>());
  return std::move(variables_);
}

}  // namespace tosavk::backend
