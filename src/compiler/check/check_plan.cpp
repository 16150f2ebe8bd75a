// Shares no code with the passes that it checks.
#include <algorithm>
#include <map>

#include "compiler/compile.h"
#include "compiler/failure.h"

namespace tosavk::compiler {
namespace {

// A set of bytes, over all buffers.
class Bytes {
 public:
  void Add(const Range& range) {
    Key start = Start(range), end = End(range);
    auto next = spans_.upper_bound(start);
    if (next != spans_.begin() && std::prev(next)->second >= start) --next;
    for (; next != spans_.end() && next->first <= end; next = spans_.erase(next)) {
      start = std::min(start, next->first);
      end = std::max(end, next->second);
    }
    spans_.emplace(start, end);
  }

  bool Touches(const Range& range) const {
    const auto next = spans_.lower_bound(End(range));
    return next != spans_.begin() && std::prev(next)->second > Start(range);
  }

  bool Covers(const Range& range) const {
    const auto next = spans_.upper_bound(Start(range));
    return next != spans_.begin() && std::prev(next)->second >= End(range);
  }

 private:
  using Key = std::pair<uint32_t, uint64_t>;
  static Key Start(const Range& range) { return {range.buffer, range.offset}; }
  static Key End(const Range& range) { return {range.buffer, range.offset + range.bytes}; }
  std::map<Key, Key> spans_;
};

template <typename... Args>
std::unexpected<Error> Fault(fmt::format_string<Args...> format, Args&&... arguments) {
  return Bug("the plan check failed: {}", Format(format, std::forward<Args>(arguments)...));
}

class Checker {
 public:
  Checker(const Plan& plan, const DeviceCaps& caps) : plan_(plan), caps_(caps) {}

  Result<> Run() {
    for (const Kernel& kernel : plan_.kernels) TRY(CheckKernel(kernel));
    for (const Range& guard : plan_.guards) guards_.Add(guard);
    for (uint32_t i = 0; i < plan_.buffers.size(); ++i) {
      const bool is_made = plan_.is_evaluated && plan_.buffers[i].role == Buffer::Role::kResident;
      if (IsHeld(i) || is_made) written_.Add({i, 0, plan_.buffers[i].bytes});
    }
    TRY(CheckBlock(plan_.load));
    if (uploaded_ != plan_.uploads.size()) return Fault("the uploads are out of order");
    loaded_ = true;
    TRY(CheckBlock(plan_.reset));
    for (uint32_t i = 0; i < plan_.buffers.size(); ++i) {
      if (plan_.buffers[i].role == Buffer::Role::kInput) written_.Add({i, 0, plan_.buffers[i].bytes});
    }
    TRY(CheckBlock(plan_.run));
    for (uint32_t i = 0; i < plan_.buffers.size(); ++i) {
      const Buffer& buffer = plan_.buffers[i];
      if (buffer.role == Buffer::Role::kOutput && !written_.Covers({i, 0, buffer.bytes}))
        return Fault("the output in slot {} is never written", i);
      if (buffer.role >= Buffer::Role::kArena && buffer.bytes > caps_.max_allocation_bytes)
        return Fault("buffer {} is too large to allocate", i);
    }
    return {};
  }

 private:
  struct StatusUses {
    bool checks = false, reads = false;
  };

  bool IsHeld(uint32_t buffer) const {
    return plan_.buffers[buffer].weight && plan_.buffers[buffer].weight->held;
  }

  // Other programs may be reading a weight once it is made.
  bool IsReadOnly(uint32_t buffer) const {
    return plan_.buffers[buffer].role == Buffer::Role::kInput || IsHeld(buffer) ||
           (loaded_ && plan_.buffers[buffer].weight);
  }

  // Those before this dispatch of the load.
  Result<> CheckUploads(size_t position) {
    Bytes stage;
    for (; uploaded_ < plan_.uploads.size() && plan_.uploads[uploaded_].position == position; ++uploaded_) {
      const Upload& upload = plan_.uploads[uploaded_];
      TRY(CheckRange(upload.range));
      const bool reuses = plan_.buffers[upload.range.buffer].role == Buffer::Role::kLoadOnly;
      if (upload.data.size() != upload.range.bytes || (reuses ? stage : written_).Touches(upload.range))
        return Fault("an upload does not fit its range");
      stage.Add(upload.range);
      written_.Add(upload.range);
    }
    return {};
  }

  Result<> CheckKernel(const Kernel& kernel) const {
    if (kernel.invocations == 0 || kernel.invocations > caps_.max_invocations)
      return Fault("a kernel has {} invocations", kernel.invocations);
    if (kernel.shared_bytes > caps_.max_shared_bytes)
      return Fault("a kernel takes {} bytes of shared memory", kernel.shared_bytes);
    if (kernel.bindings > (caps_.addresses ? 0 : caps_.max_storage_buffers))
      return Fault("a kernel binds {} buffers", kernel.bindings);
    if (kernel.subgroup_size != 0 &&
        (kernel.subgroup_size != caps_.subgroup_size || kernel.invocations % kernel.subgroup_size != 0)) {
      return Fault("a kernel of {} invocations does not fill subgroups of {}", kernel.invocations,
                   caps_.subgroup_size);
    }
    if (kernel.matrix_units && caps_.matrices.empty()) return Fault("a kernel uses matrix units");
    return {};
  }

  Result<> CheckRange(const Range& range) const {
    if (range.buffer >= plan_.buffers.size()) return Fault("there is no buffer {}", range.buffer);
    const Buffer& buffer = plan_.buffers[range.buffer];
    if (range.offset % kTensorAlignment != 0 || range.offset > buffer.bytes ||
        range.bytes > buffer.bytes - range.offset) {
      return Fault("{} bytes at {} do not lie aligned in buffer {}", range.bytes, range.offset, range.buffer);
    }
    if (loaded_ && buffer.role == Buffer::Role::kLoadOnly)
      return Fault("buffer {} is used after it is freed", range.buffer);
    if (!caps_.addresses && buffer.bytes > caps_.max_storage_range)
      return Fault("buffer {} is too large for a descriptor", range.buffer);
    return guards_.Touches(range) ? Fault("a tensor overlaps a guard band") : Result<>();
  }

  Result<> CheckGrid(const Dispatch& dispatch) const {
    if (dispatch.kernel >= plan_.kernels.size() || dispatch.sizes > dispatch.offsets.size() ||
        2 * dispatch.arguments.size() + dispatch.offsets.size() > 2 * kMaxArguments)
      return Fault("{} is malformed", dispatch.label);
    if (std::max(dispatch.grid_x, dispatch.grid_y) > caps_.max_group_count ||
        dispatch.first_group >= dispatch.end_group ||
        uint64_t{dispatch.grid_x} * dispatch.grid_y < dispatch.end_group - dispatch.first_group) {
      return Fault("the grid of {} does not cover its groups within the device's limit", dispatch.label);
    }
    return {};
  }

  bool IsStatus(const Range& range) const {
    return plan_.buffers[range.buffer].role == Buffer::Role::kStatus;
  }

  // Reports are atomic, so they need no barrier between them. One of an overflow may race with a reader too.
  Result<> CheckStatus(const Dispatch& dispatch, StatusUses& since_barrier) const {
    const auto status = std::ranges::find_if(
        dispatch.arguments, [&](const Argument& argument) { return IsStatus(argument.range); });
    const bool is_bound = status != dispatch.arguments.end();
    if (is_bound ? status->range.bytes != sizeof(uint32_t) || plan_.failures.empty() : dispatch.reads_status)
      return Fault("{} has no status word", dispatch.label);
    const auto offsets = std::span(dispatch.offsets).first(dispatch.offsets.size() - dispatch.sizes);
    if (dispatch.checks > (is_bound && status->writes ? offsets.size() : 0))
      return Fault("{} cannot report its checks", dispatch.label);
    for (const uint32_t report : offsets.last(dispatch.checks)) {
      if (FailureOf(report) >= plan_.failures.size()) return Fault("{} reports no failure", dispatch.label);
    }
    since_barrier.checks |= dispatch.checks != 0;
    since_barrier.reads |= dispatch.reads_status;
    if (since_barrier.checks && since_barrier.reads)
      return Fault("{} needs a barrier before it, for the status word", dispatch.label);
    return {};
  }

  // Swapping only renames bytes, so the barriers hold for every iteration, if no argument takes just a part.
  Result<> CheckSwaps(const Loop& loop) const {
    Bytes swapped;
    std::map<std::pair<uint32_t, uint64_t>, uint64_t> sizes;
    for (const auto& [first, second] : loop.swaps) {
      if (first.bytes != second.bytes || (!caps_.addresses && first.buffer != second.buffer))
        return Fault("a loop swaps ranges that are not alike");
      for (const Range& range : {first, second}) {
        TRY(CheckRange(range));
        if (plan_.buffers[range.buffer].role != Buffer::Role::kArena || swapped.Touches(range) ||
            !written_.Covers(range))
          return Fault("a loop swaps a range that is not its own");
        swapped.Add(range);
        sizes[{range.buffer, range.offset}] = range.bytes;
      }
    }
    for (const Dispatch& dispatch : loop.body.dispatches) {
      for (const auto& [range, writes, binding] : dispatch.arguments) {
        if (swapped.Touches(range) && sizes[{range.buffer, range.offset}] != range.bytes)
          return Fault("{} takes a part of what its loop swaps", dispatch.label);
      }
    }
    return {};
  }

  Result<> CheckLoop(const Loop& loop) {
    if (loop.count ? *loop.count == 0 || !loop.body.loops.empty() : !loop.swaps.empty())
      return Fault("a loop is malformed");
    TRY(CheckSwaps(loop));
    TRY(CheckBlock(loop.body, loop.count.has_value()));
    if (loop.count) return {};
    TRY(CheckRange(loop.active));
    return written_.Covers(loop.active) ? Result<>() : Fault("a loop's flag is never written");
  }

  Result<> CheckBlock(const Block& block, bool is_counted = false) {
    Bytes reading, writing;  // Since the last barrier.
    StatusUses status;
    auto loop = block.loops.begin();
    for (size_t i = 0; i <= block.dispatches.size(); ++i) {
      for (; loop != block.loops.end() && loop->position == i; ++loop) {
        TRY(CheckLoop(*loop));
        reading = writing = {};
        status = {};
      }
      if (!loaded_) TRY(CheckUploads(i));
      if (i == block.dispatches.size()) break;
      const Dispatch& dispatch = block.dispatches[i];
      TRY(CheckGrid(dispatch));
      if (dispatch.iteration &&
          (!is_counted || *dispatch.iteration + dispatch.checks + dispatch.sizes >= dispatch.offsets.size()))
        return Fault("{} cannot be given an iteration", dispatch.label);
      if (dispatch.barrier) {
        reading = writing = {};
        status = {};
      }
      for (const auto& [range, writes, binding] : dispatch.arguments) {
        TRY(CheckRange(range));
        if (!caps_.addresses && binding >= plan_.kernels[dispatch.kernel].bindings)
          return Fault("{} lacks a binding", dispatch.label);
        if (IsStatus(range)) continue;
        if (writes && IsReadOnly(range.buffer))
          return Fault("{} writes to an input or a shared weight", dispatch.label);
        if (!writes && !written_.Covers(range))
          return Fault("{} reads what nothing has written", dispatch.label);
        if (writing.Touches(range) || (writes && reading.Touches(range)))
          return Fault("{} needs a barrier before it", dispatch.label);
      }
      TRY(CheckStatus(dispatch, status));
      for (const Argument& argument : dispatch.arguments) {
        (argument.writes ? writing : reading).Add(argument.range);
        if (argument.writes) written_.Add(argument.range);
      }
    }
    return loop == block.loops.end() ? Result<>() : Fault("a block's loops are out of order");
  }

  const Plan& plan_;
  const DeviceCaps& caps_;
  Bytes written_, guards_;
  size_t uploaded_ = 0;
  bool loaded_ = false;
};

}  // namespace

Result<> CheckPlan(const Plan& plan, const DeviceCaps& caps) { return Checker(plan, caps).Run(); }

}  // namespace tosavk::compiler
