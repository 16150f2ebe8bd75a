#include "compiler/place/memory.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/result.h"

namespace tosavk::compiler {
namespace {

using Role = Buffer::Role;

constexpr uint64_t kAlignment = kPlacementAlignment;
// Constants that only loading reads are uploaded about this much at a time. The host waits for each stage.
constexpr uint64_t kStageBytes = uint64_t{32} << 20;
// A slot's descriptor may have to start this far before its tensor.
constexpr uint64_t kSlotSlack = 256 + kTensorAlignment;
// Kernels index in 32 bits.
constexpr uint64_t kMaxTensorBytes = (uint64_t{1} << 32) - kAlignment;

// Packing is quadratic, so only this many of `count` tensors share room. The next start afresh above them.
size_t MostPackedTogether(size_t count) { return std::clamp<size_t>((1 << 26) / (count + 1), 256, 8192); }

struct Tensor {
  TensorId id = 0;
  uint64_t bytes = 0;
  uint32_t first = UINT32_MAX, last = 0;  // The levels in which it is alive.
  bool after_load = false;
  std::optional<TensorId> stack;  // It lies inside this one, and has no life of its own.

  bool IsUsed() const { return first != UINT32_MAX; }
};

std::vector<Tensor> FindLifetimes(const Program& program, const std::vector<Step>& steps) {
  std::vector<Tensor> tensors;
  for (const Node& node : program.nodes)
    tensors.push_back({static_cast<TensorId>(tensors.size()), node.Bytes()});
  for (const MutableBuffer& mutable_buffer : program.mutable_buffers)
    tensors.push_back(
        {static_cast<TensorId>(tensors.size()), StorageBytes(mutable_buffer.type, mutable_buffer.count)});
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    if (!program[id].Is<ir::Stack>()) continue;
    for (const NodeId operand : program[id].operands) tensors[operand].stack = id;
  }

  struct OpenLoop {
    uint32_t start;
    std::vector<TensorId> touched;
  };
  std::vector<OpenLoop> loops;
  const auto touch = [&](TensorId id, const Step& step) {
    Tensor& tensor = tensors[tensors[id].stack.value_or(id)];
    tensor.first = std::min(tensor.first, step.level);
    tensor.last = step.level;
    tensor.after_load |= step.phase != Phase::kLoad;
    if (!loops.empty() && tensor.first < loops.back().start) loops.back().touched.push_back(id);
  };
  for (const Step& step : steps) {
    for (const TensorId id : step.reads) touch(id, step);
    for (const TensorId id : step.writes) touch(id, step);
    const Node& first = program[step.group.first];
    if (first.Is<ir::Loop>()) loops.push_back({step.level, {}});
    if (!first.Is<ir::EndLoop>()) continue;
    // What comes from before a loop is needed again on its next iteration.
    const std::vector<TensorId> touched = std::move(loops.back().touched);
    loops.pop_back();
    for (const TensorId id : touched) touch(id, step);
  }
  return tensors;
}

uint64_t PeakBytes(const std::vector<Tensor>& tensors, uint32_t levels) {
  std::vector<int64_t> change(levels + 1);
  for (const Tensor& tensor : tensors) {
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

  Range Append(const Tensor& tensor) { return Take(Fit(end_, tensor), tensor); }

  // The lowest place that is free for the tensor's whole life. Call with the largest first.
  Range Reuse(const Tensor& tensor, size_t most_together) {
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

  uint64_t Room(const Tensor& tensor) const { return RoundUp(tensor.bytes, kAlignment) + 2 * guard_; }

  uint64_t Fit(uint64_t position, const Tensor& tensor) const {
    return position % limit_ + Room(tensor) <= limit_ ? position : RoundUp(position, limit_);
  }

  Range Take(uint64_t position, const Tensor& tensor) {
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

Role RoleOf(const Program& program, const Tensor& tensor) {
  if (tensor.id < program.nodes.size()) {
    if (!program[tensor.id].IsStatic()) return Role::kArena;
    return tensor.after_load ? Role::kResident : Role::kLoadOnly;
  }
  switch (program.mutable_buffers[tensor.id - program.nodes.size()].role) {
    case MutableBuffer::Role::kInput: return Role::kInput;
    case MutableBuffer::Role::kOutput: return Role::kOutput;
    case MutableBuffer::Role::kVariable: return Role::kResident;
    case MutableBuffer::Role::kStatus: return Role::kStatus;
    default: return Role::kArena;
  }
}

bool IsUploaded(const Program& program, const Tensor& tensor) {
  return tensor.id < program.nodes.size() && program[tensor.id].Is<ir::Constant>();
}

// Starts the life of each uploaded tensor with its stage.
void StageUploads(const Program& program, std::vector<Tensor>& tensors) {
  std::vector<Tensor*> staged;
  for (Tensor& tensor : tensors) {
    if (!tensor.IsUsed() || !IsUploaded(program, tensor)) continue;
    if (tensor.after_load) {
      tensor.first = 0;
    } else {
      staged.push_back(&tensor);
    }
  }
  std::ranges::stable_sort(staged, {}, &Tensor::first);
  uint32_t start = 0;
  uint64_t bytes = 0;
  for (Tensor* tensor : staged) {
    if (bytes != 0 && bytes + tensor->bytes > kStageBytes) {
      start = tensor->first;
      bytes = 0;
    }
    bytes += tensor->bytes;
    tensor->first = start;
  }
}

void PlaceStacked(const Program& program, std::vector<Range>& ranges) {
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    if (!program[id].Is<ir::Stack>()) continue;
    uint64_t offset = ranges[id].offset;
    for (const NodeId operand : program[id].operands) {
      ranges[operand] = {ranges[id].buffer, offset, program[operand].Bytes()};
      offset += program[operand].Bytes();
    }
  }
}

}  // namespace

Result<std::vector<Range>> PlaceTensors(const Program& program, const std::vector<Step>& steps,
                                        const SharedWeights& shared, const DeviceCaps& caps,
                                        const Options& options, Plan& plan) {
  std::vector<Tensor> tensors = FindLifetimes(program, steps);
  std::vector<Range> ranges(tensors.size());
  const uint64_t guard = options.poison ? kAlignment : 0;
  const uint64_t limit =
      std::min(caps.max_allocation_bytes, caps.addresses ? uint64_t{1} << 40 : caps.max_storage_range) /
      kAlignment * kAlignment;
  const uint64_t largest = std::min(limit - kSlotSlack - kAlignment, kMaxTensorBytes);

  for (Tensor& tensor : tensors) {
    if (tensor.IsUsed() && tensor.bytes > largest) {
      const std::string_view origin = tensor.id < program.nodes.size() ? program[tensor.id].origin : "";
      return Fail(ErrorCode::kResourceLimit,
                  "{}{}a tensor of {} bytes is over the {} that this device can address", origin,
                  origin.empty() ? "" : ": ", tensor.bytes, largest);
    }
    if (const Role role = RoleOf(program, tensor); role == Role::kInput || role == Role::kOutput) {
      ranges[tensor.id] = {static_cast<uint32_t>(plan.buffers.size()), 0, tensor.bytes};
      plan.buffers.push_back({role, tensor.bytes});
    }
  }
  StageUploads(program, tensors);
  const auto upload = [&](const Tensor& tensor) {
    if (!IsUploaded(program, tensor)) return;
    const size_t step = std::ranges::lower_bound(steps, tensor.first, {}, &Step::level) - steps.begin();
    plan.uploads.push_back({ranges[tensor.id], program[tensor.id].As<ir::Constant>().data, step});
  };
  const auto is_variable = [&](const Tensor& tensor) {
    return tensor.id >= program.nodes.size() && RoleOf(program, tensor) == Role::kResident;
  };

  for (const Role role : {Role::kArena, Role::kResident, Role::kLoadOnly}) {
    std::vector<Tensor> members;
    std::ranges::copy_if(tensors, std::back_inserter(members), [&](const Tensor& tensor) {
      return tensor.IsUsed() && RoleOf(program, tensor) == role && !is_variable(tensor) &&
             !shared.contains(tensor.id);
    });
    const bool reuses = role != Role::kResident && !options.poison;
    if (reuses) std::ranges::stable_sort(members, std::greater(), &Tensor::bytes);
    Pool pool(role, limit, guard, plan);
    for (const Tensor& tensor : members) {
      ranges[tensor.id] =
          reuses ? pool.Reuse(tensor, MostPackedTogether(members.size())) : pool.Append(tensor);
      upload(tensor);
    }
    if (role == Role::kArena && !steps.empty())
      plan.peak_live_bytes = PeakBytes(members, steps.back().level + 1);
  }
  uint32_t variables = 0;
  for (const Tensor& tensor : tensors | std::views::filter(is_variable)) {
    ranges[tensor.id] = Pool(Role::kResident, limit, guard, plan).Append(tensor);
    plan.buffers.back().variable = variables++;
  }
  if (program.status != kNoBuffer) {
    const TensorId status = TensorOfBuffer(program, program.status);
    ranges[status] = {static_cast<uint32_t>(plan.buffers.size()), 0, tensors[status].bytes};
    plan.buffers.push_back({Role::kStatus, tensors[status].bytes});
  }
  std::map<Digest, Range> weights;
  for (const auto& [id, weight] : shared) {
    const auto [entry, is_first] = weights.try_emplace(weight.key);
    if (is_first) {
      entry->second = Pool(Role::kResident, limit, guard, plan).Append(tensors[id]);
      plan.buffers.back().weight = weight;
    }
    ranges[id] = entry->second;
    if (is_first && !weight.held) upload(tensors[id]);
  }
  std::ranges::stable_sort(plan.uploads, {}, &Upload::position);
  PlaceStacked(program, ranges);
  plan.storage = program.storage;

  uint64_t total = 0;
  for (const Buffer& buffer : plan.buffers) total += buffer.role >= Role::kArena ? buffer.bytes : 0;
  if (total > options.limits.max_memory_bytes) {
    return Fail(ErrorCode::kResourceLimit,
                "the program needs {} bytes of device memory, over the limit of {} (max_memory_bytes)", total,
                options.limits.max_memory_bytes);
  }
  return ranges;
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
