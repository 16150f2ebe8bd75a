#include "compiler/place/memory.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/result.h"

namespace tosavk::compiler {
namespace {

using Role = Buffer::Role;

constexpr uint64_t kAlignment = kPlacementAlignment;

// A slot's descriptor may have to start this far before its tensor.
constexpr uint64_t kSlotSlack = 256 + kTensorAlignment;
// Kernels index in 32 bits.
constexpr uint64_t kMaxTensorBytes = (uint64_t{1} << 32) - kAlignment;

// Packing is quadratic, so only this many of `count` tensors share room. The next start afresh above them.
size_t MostPackedTogether(size_t count) { return std::clamp<size_t>((1 << 26) / (count + 1), 256, 8192); }

// A tensor with its size for one run.
struct Extent {
  TensorId id;
  uint64_t bytes;
  uint32_t first, last;
};

Extent ExtentOf(const Tensor& tensor, const SizeValues& values) {
  return {tensor.id, static_cast<uint64_t>(values(tensor.bytes)), tensor.first, tensor.last};
}

uint64_t PeakBytes(const std::vector<Extent>& tensors) {
  std::vector<int64_t> change;
  for (const Extent& tensor : tensors) {
    change.resize(std::max<size_t>(change.size(), tensor.last + 2));
    change[tensor.first] += static_cast<int64_t>(tensor.bytes);
    change[tensor.last + 1] -= static_cast<int64_t>(tensor.bytes);
  }
  int64_t live = 0, peak = 0;
  for (const int64_t step : change) peak = std::max(peak, live += step);
  return peak;
}

// Packs the tensors of one role into as many buffers as their limit demands. Positions run on from one
// buffer into the next.
class Pool {
 public:
  Pool(Role role, uint64_t limit, uint64_t guard, Plan& plan)
      : role_(role),
        limit_(limit),
        guard_(guard),
        first_buffer_(static_cast<uint32_t>(plan.buffers.size())),
        plan_(plan) {}

  Range Append(const Extent& tensor) { return Take(Fit(end_, tensor), tensor); }

  // The lowest place that is free for the tensor's whole life. Call with the largest first.
  Range Reuse(const Extent& tensor, size_t most_together) {
    if (placed_.size() == most_together) {
      placed_.clear();
      floor_ = end_;
    }
    uint64_t position = Fit(floor_, tensor);
    for (const Placed& other : placed_) {
      if (other.last < tensor.first || other.first > tensor.last) continue;
      if (position + Room(tensor) <= other.start) break;
      position = Fit(std::max(position, other.end), tensor);
    }
    const Placed entry{position, position + Room(tensor), tensor.first, tensor.last};
    placed_.insert(std::ranges::upper_bound(placed_, position, {}, &Placed::start), entry);
    return Take(position, tensor);
  }

 private:
  struct Placed {
    uint64_t start, end;
    uint32_t first, last;
  };

  uint64_t Room(const Extent& tensor) const { return RoundUp(tensor.bytes, kAlignment) + 2 * guard_; }

  uint64_t Fit(uint64_t position, const Extent& tensor) const {
    return position % limit_ + Room(tensor) <= limit_ ? position : RoundUp(position, limit_);
  }

  Range Take(uint64_t position, const Extent& tensor) {
    const auto buffer = static_cast<uint32_t>(first_buffer_ + position / limit_);
    const uint64_t start = position % limit_, end = start + Room(tensor);
    if (buffer == plan_.buffers.size()) plan_.buffers.push_back({role_, 0});
    plan_.buffers[buffer].bytes = std::max(plan_.buffers[buffer].bytes, end);
    end_ = std::max(end_, position + Room(tensor));
    if (guard_ != 0 && role_ != Role::kLoadOnly) {
      const uint64_t after = start + guard_ + RoundUp(tensor.bytes, 4);
      plan_.guards.push_back({buffer, start, guard_});
      plan_.guards.push_back({buffer, after, end - after});
    }
    return {buffer, start + guard_, tensor.bytes};
  }

  const Role role_;
  const uint64_t limit_, guard_;
  const uint32_t first_buffer_;
  Plan& plan_;
  std::vector<Placed> placed_;  // By start.
  uint64_t floor_ = 0, end_ = 0;
};

class Placer {
 public:
  Placer(const std::vector<Tensor>& tensors, const SizeValues& values, const DeviceCaps& caps,
         const Options& options, std::vector<Range>& ranges, Plan& plan)
      : tensors_(tensors),
        values_(values),
        options_(options),
        limit_(
            std::min(caps.max_allocation_bytes, caps.addresses ? uint64_t{1} << 40 : caps.max_storage_range) /
            kAlignment * kAlignment),
        ranges_(ranges),
        plan_(plan) {}

  // These come first among the buffers, and are all that a symbolic size can change.
  Result<> PlaceSlotsAndArena() {
    const uint64_t largest = std::min(limit_ - kSlotSlack - kAlignment, kMaxTensorBytes);
    for (const Tensor& tensor : tensors_) {
      const uint64_t bytes = values_(tensor.bytes);
      if (tensor.IsUsed() && bytes > largest) {
        return Fail(ErrorCode::kResourceLimit,
                    "{}{}a tensor of {} bytes is over the {} that this device can address", tensor.origin,
                    tensor.origin.empty() ? "" : ": ", bytes, largest);
      }
      if (tensor.role == Role::kInput || tensor.role == Role::kOutput) PlaceBare(tensor);
    }
    plan_.peak_live_bytes = PeakBytes(PlacePool(Role::kArena, [](const Tensor&) { return true; }));
    return {};
  }

  // Gives the members, in the order in which they were placed.
  std::vector<Extent> PlacePool(Role role, const std::function<bool(const Tensor&)>& takes) {
    std::vector<Extent> members;
    for (const Tensor& tensor : tensors_) {
      if (tensor.IsUsed() && tensor.role == role && takes(tensor))
        members.push_back(ExtentOf(tensor, values_));
    }
    const bool reuses = role != Role::kResident && !options_.poison;
    if (reuses) std::ranges::stable_sort(members, std::greater(), &Extent::bytes);
    Pool pool(role, limit_, guard(), plan_);
    for (const Extent& tensor : members)
      ranges_[tensor.id] =
          reuses ? pool.Reuse(tensor, MostPackedTogether(members.size())) : pool.Append(tensor);
    return members;
  }

  // In a resident buffer of its own.
  Range PlaceAlone(const Tensor& tensor) {
    return ranges_[tensor.id] =
               Pool(Role::kResident, limit_, guard(), plan_).Append(ExtentOf(tensor, values_));
  }

  // In a buffer that it fills.
  void PlaceBare(const Tensor& tensor) {
    const uint64_t bytes = values_(tensor.bytes);
    ranges_[tensor.id] = {static_cast<uint32_t>(plan_.buffers.size()), 0, bytes};
    plan_.buffers.push_back({tensor.role, bytes});
  }

  Result<> Finish() {
    for (const Tensor& tensor : tensors_) {
      if (!tensor.stack) continue;
      const Range& stack = ranges_[*tensor.stack];
      ranges_[tensor.id] = {stack.buffer, stack.offset + values_(tensor.offset),
                            static_cast<uint64_t>(values_(tensor.bytes))};
    }
    uint64_t total = 0;
    for (const Buffer& buffer : plan_.buffers) total += buffer.role >= Role::kArena ? buffer.bytes : 0;
    if (total <= options_.limits.max_memory_bytes) return {};
    return Fail(ErrorCode::kResourceLimit,
                "the program needs {} bytes of device memory, over the limit of {} (max_memory_bytes)", total,
                options_.limits.max_memory_bytes);
  }

 private:
  uint64_t guard() const { return options_.poison ? kAlignment : 0; }

  const std::vector<Tensor>& tensors_;
  const SizeValues& values_;
  const Options& options_;
  const uint64_t limit_;
  std::vector<Range>& ranges_;
  Plan& plan_;
};

}  // namespace

Result<std::vector<Range>> PlaceTensors(const Program& program, const std::vector<Step>& steps,
                                        const std::vector<Tensor>& tensors, const SharedWeights& shared,
                                        const SizeValues& values, const DeviceCaps& caps,
                                        const Options& options, Plan& plan) {
  std::vector<Range> ranges(tensors.size());
  Placer placer(tensors, values, caps, options, ranges, plan);
  TRY(placer.PlaceSlotsAndArena());

  const auto upload = [&](const Tensor& tensor) {
    if (!IsUploaded(program, tensor)) return;
    const size_t step = std::ranges::lower_bound(steps, tensor.first, {}, &Step::level) - steps.begin();
    plan.uploads.push_back({ranges[tensor.id], program[tensor.id].As<ir::Constant>().data, step});
  };
  const auto is_variable = [&](const Tensor& tensor) {
    return tensor.id >= program.nodes.size() && tensor.role == Role::kResident;
  };
  const auto is_pooled = [&](const Tensor& tensor) {
    return !is_variable(tensor) && !shared.contains(tensor.id);
  };
  for (const Role role : {Role::kResident, Role::kLoadOnly}) {
    for (const Extent& member : placer.PlacePool(role, is_pooled)) upload(tensors[member.id]);
  }
  uint32_t variables = 0;
  for (const Tensor& tensor : tensors | std::views::filter(is_variable)) {
    placer.PlaceAlone(tensor);
    plan.buffers.back().variable = variables++;
  }
  if (program.status != kNoBuffer) placer.PlaceBare(tensors[TensorOfBuffer(program, program.status)]);
  std::map<Digest, Range> weights;
  for (const auto& [id, weight] : shared) {
    const auto [entry, is_first] = weights.try_emplace(weight.key);
    if (is_first) {
      entry->second = placer.PlaceAlone(tensors[id]);
      plan.buffers.back().weight = weight;
    }
    ranges[id] = entry->second;
    if (is_first && !weight.held) upload(tensors[id]);
  }
  std::ranges::stable_sort(plan.uploads, {}, &Upload::position);
  plan.storage = program.storage;
  TRY(placer.Finish());
  return ranges;
}

Result<> PlaceAgain(const std::vector<Tensor>& tensors, const SizeValues& values, const DeviceCaps& caps,
                    const Options& options, std::vector<Range>& ranges, Plan& plan) {
  const std::vector<Buffer> before = std::exchange(plan.buffers, {});
  std::erase_if(plan.guards, [&](const Range& guard) { return before[guard.buffer].role == Role::kArena; });
  Placer placer(tensors, values, caps, options, ranges, plan);
  TRY(placer.PlaceSlotsAndArena());
  // Kernels with descriptors are written for the buffers that their tensors lie in.
  const auto arenas = [](const std::vector<Buffer>& buffers) {
    return std::ranges::count(buffers, Role::kArena, &Buffer::role);
  };
  if (arenas(before) > 1 || arenas(plan.buffers) > 1)
    return Fail(ErrorCode::kResourceLimit, "its intermediates do not fit in one buffer");
  plan.buffers.insert(plan.buffers.end(), before.begin() + std::ssize(plan.buffers), before.end());
  return placer.Finish();
}

std::string Print(const Program& program, const std::vector<Step>& steps, const std::vector<Range>& ranges) {
  std::string text;
  for (const Step& step : steps) {
    text += Format("level {}, group of %{}:", step.level, step.group.first);
    for (const NodeId id : step.group.outputs) {
      const Range& range = ranges[TensorOf(program, id)];
      text += Format(" %{} at {}:{}+{}", id, range.buffer, range.offset, range.bytes);
    }
    text += '\n';
  }
  return text;
}

}  // namespace tosavk::compiler
