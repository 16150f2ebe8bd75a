#include "compiler/emit/assemble.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "compiler/failure.h"

namespace tosavk::compiler {
namespace {

// Bounds the search for hazards. So many dispatches fill any device anyway.
constexpr size_t kMostWithoutBarrier = 64;

bool NeedsBarrier(const Plan& plan, const Block& block, const Dispatch& next) {
  // The schedule has put those that read the status word in other levels than the checks.
  const auto conflict = [&](const Argument& a, const Argument& b) {
    return (a.writes || b.writes) && a.range.buffer == b.range.buffer &&
           plan.buffers[a.range.buffer].role != Buffer::Role::kStatus &&
           a.range.offset < b.range.offset + b.range.bytes && b.range.offset < a.range.offset + a.range.bytes;
  };
  const size_t start = block.loops.empty() ? 0 : block.loops.back().position;
  for (size_t i = block.dispatches.size(); i-- > start;) {
    const Dispatch& earlier = block.dispatches[i];
    if (block.dispatches.size() - i >= kMostWithoutBarrier) return true;
    if (std::ranges::find_first_of(next.arguments, earlier.arguments, conflict) != next.arguments.end())
      return true;
    if (earlier.barrier) break;
  }
  return false;
}

class Assembler {
 public:
  Assembler(const std::vector<Range>& ranges, const SizeValues& values, const DeviceCaps& caps,
            const Options& options, Plan& plan)
      : ranges_(ranges), values_(values), caps_(caps), options_(options), plan_(plan) {}

  Result<> Run(std::span<const Command> commands) {
    std::vector<Block*> open = {&plan_.run};
    auto upload = plan_.uploads.begin();
    for (const auto& [step, phase, action] : commands) {
      for (; upload != plan_.uploads.end() && upload->position <= step; ++upload)
        upload->position = plan_.load.dispatches.size();
      Block& block = phase == Phase::kLoad ? plan_.load : phase == Phase::kReset ? plan_.reset : *open.back();
      if (const auto* start = std::get_if<LoopStart>(&action)) {
        TRY(AppendLoop(block, *start));
        open.push_back(&block.loops.back().body);
      } else if (const auto* end = std::get_if<LoopEnd>(&action)) {
        open.pop_back();
        if (Loop& loop = open.back()->loops.back(); !loop.count) loop.active = ranges_[end->active];
        repeats_ = 1;
      } else {
        TRY(AppendCall(block, std::get<KernelCall>(action)));
      }
    }
    return {};
  }

 private:
  Result<> AppendLoop(Block& block, const LoopStart& start) {
    Loop& loop = block.loops.emplace_back(Loop{.position = block.dispatches.size()});
    if (start.count) loop.count = static_cast<uint32_t>(values_(*start.count));
    repeats_ = loop.count.value_or(1);
    for (const auto& [first, second] : start.swaps) {
      loop.swaps.emplace_back(ranges_[first], ranges_[second]);
      if (!caps_.addresses && ranges_[first].buffer != ranges_[second].buffer)
        return Fail(ErrorCode::kResourceLimit, "the two copies of a loop's value do not share a descriptor");
    }
    return {};
  }

  Result<> AppendCall(Block& block, const KernelCall& call) {
    Dispatch dispatch = call.dispatch;
    for (size_t i = 0; i < call.tensors.size(); ++i) dispatch.arguments[i].range = ranges_[call.tensors[i]];
    for (const SizeArgument& size : call.sizes) dispatch.offsets.push_back(size.Evaluate(values_));
    const bool starts_level = std::exchange(level_, call.level) != call.level && !block.dispatches.empty();
    return AppendCut(block, std::move(dispatch), values_(call.groups), values_(call.work), starts_level);
  }

  // A kernel may be bound by memory instead. It need not touch all of a tensor, as a gather does not, but an
  // operation moves only so many bytes.
  uint64_t WithTraffic(const Dispatch& dispatch, uint64_t work) const {
    constexpr uint64_t kMostBytesPerOperation = 2;
    uint64_t bytes = 0;
    for (const Argument& argument : dispatch.arguments) bytes += argument.range.bytes;
    return std::max(work, std::min(bytes, SaturatingMul(work, kMostBytesPerOperation)) * caps_.work_per_byte);
  }

  // Long work is cut into runs of groups, so that the Vulkan layer can submit them apart.
  Result<> AppendCut(Block& block, Dispatch dispatch, uint64_t all_groups, uint64_t work, bool starts_level) {
    const ProgramLimits& limits = options_.limits;
    work_ = SaturatingAdd(work_, work);
    TRY(Within(work_, limits.max_work, "estimated operations", "max_work"));
    if (all_groups > INT32_MAX)
      return Fail(ErrorCode::kResourceLimit, "a kernel needs more than {} workgroups", INT32_MAX);
    const uint64_t work_per_group = std::max<uint64_t>(CeilDiv(WithTraffic(dispatch, work), all_groups), 1);
    const uint64_t most = std::clamp<uint64_t>(caps_.max_submit_work / work_per_group, 1,
                                               uint64_t{caps_.max_group_count} * caps_.max_group_count);
    for (uint64_t first = 0; first < all_groups; first += most) {
      TRY(Within(dispatches_ += repeats_, limits.max_dispatches, "dispatches", "max_dispatches"));
      const auto groups = static_cast<uint32_t>(std::min(most, all_groups - first));
      dispatch.first_group = static_cast<uint32_t>(first);
      dispatch.end_group = dispatch.first_group + groups;
      // Vulkan promises only 65535 workgroups on an axis, and reports no error past its limit.
      dispatch.grid_y = CeilDiv(groups, caps_.max_group_count);
      dispatch.grid_x = CeilDiv(groups, dispatch.grid_y);
      dispatch.work = work_per_group * groups;
      // One barrier at the head of a level saves those that its later members would need.
      dispatch.barrier = options_.serialize || starts_level || NeedsBarrier(plan_, block, dispatch);
      block.dispatches.push_back(dispatch);
    }
    return {};
  }

  const std::vector<Range>& ranges_;
  const SizeValues& values_;
  const DeviceCaps& caps_;
  const Options& options_;
  Plan& plan_;
  uint64_t work_ = 0, dispatches_ = 0;
  uint32_t level_ = 0;
  uint32_t repeats_ = 1;  // How often a dispatch is recorded.
};

}  // namespace

Result<> Assemble(std::span<const Command> commands, const std::vector<Range>& ranges,
                  const SizeValues& values, const DeviceCaps& caps, const Options& options, Plan& plan) {
  return Assembler(ranges, values, caps, options, plan).Run(commands);
}

}  // namespace tosavk::compiler
