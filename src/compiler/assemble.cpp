#include "compiler/assemble.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/arithmetic.h"
#include "base/result.h"
#include "compiler/emit/emit.h"

namespace tosavk::compiler {
namespace {

// Bounds the search for hazards. So many dispatches fill any device anyway.
constexpr size_t kMostWithoutBarrier = 64;

bool Conflict(const Argument& a, const Argument& b) {
  return (a.writes || b.writes) && a.range.buffer == b.range.buffer &&
         a.range.offset < b.range.offset + b.range.bytes && b.range.offset < a.range.offset + a.range.bytes;
}

bool NeedsBarrier(const Block& block, const Dispatch& next) {
  const size_t start = block.loops.empty() ? 0 : block.loops.back().position;
  for (size_t i = block.dispatches.size(); i-- > start;) {
    const Dispatch& earlier = block.dispatches[i];
    if (block.dispatches.size() - i >= kMostWithoutBarrier) return true;
    if (std::ranges::find_first_of(next.arguments, earlier.arguments, Conflict) != next.arguments.end())
      return true;
    if (earlier.barrier) break;
  }
  return false;
}

std::string LabelOf(const Program& program, const Group& group) {
  std::vector<std::string_view> names;
  std::string label;
  for (const NodeId id : group.nodes) {
    const Node& node = program[id];
    const bool counts = node.kind != Kind::kLiteral && node.kind != Kind::kView && !node.origin.empty();
    if (!counts || std::ranges::find(names, node.origin) != names.end()) continue;
    label += Format("{}{}", names.empty() ? "" : "+", node.origin);
    names.push_back(node.origin);
  }
  return label.empty() ? "copy" : label;
}

class Assembler {
 public:
  Assembler(const DeviceCaps& caps, const Options& options, Plan& plan)
      : caps_(caps), options_(options), plan_(plan) {}

  // Long work is cut into runs of groups, so that the Vulkan layer can submit them apart.
  Result<> Append(Block& block, Launch launch, const std::string& label, bool starts_wave) {
    const ProgramLimits& limits = options_.limits;
    work_ = SaturatingAdd(work_, launch.work);
    TRY(Within(work_, limits.max_work, "estimated operations"));
    TRY(Within(launch.groups, INT32_MAX, "workgroups in one kernel"));
    if (launch.kernel.bindings > caps_.max_storage_buffers) {
      return Fail(ErrorCode::kResourceLimit, "{} needs {} storage buffers, and this device binds {}", label,
                  launch.kernel.bindings, caps_.max_storage_buffers);
    }
    Dispatch dispatch{.kernel = TRY(Share(std::move(launch.kernel))),
                      .arguments = std::move(launch.arguments),
                      .label = label + launch.detail};
    const uint64_t work_per_group = std::max<uint64_t>(CeilDiv(launch.work, launch.groups), 1);
    const uint64_t most = std::clamp<uint64_t>(caps_.max_submit_work / work_per_group, 1,
                                               uint64_t{caps_.max_group_count} * caps_.max_group_count);
    for (uint64_t first = 0; first < launch.groups; first += most) {
      TRY(Within(++dispatches_, limits.max_dispatches, "dispatches"));
      const auto groups = static_cast<uint32_t>(std::min(most, launch.groups - first));
      dispatch.first_group = static_cast<uint32_t>(first);
      dispatch.end_group = dispatch.first_group + groups;
      // Vulkan promises only 65535 workgroups on an axis, and reports no error past its limit.
      dispatch.grid_y = CeilDiv(groups, caps_.max_group_count);
      dispatch.grid_x = CeilDiv(groups, dispatch.grid_y);
      dispatch.work = work_per_group * groups;
      // One barrier at the head of a wave saves those that its later members would need.
      dispatch.barrier = options_.serialize || starts_wave || NeedsBarrier(block, dispatch);
      block.dispatches.push_back(dispatch);
    }
    return {};
  }

 private:
  static Result<> Within(uint64_t amount, uint64_t limit, std::string_view what) {
    if (amount <= limit) return {};
    return Fail(ErrorCode::kResourceLimit, "the program needs more than the limit of {} {}", limit, what);
  }

  Result<uint32_t> Share(Kernel kernel) {
    const auto [entry, added] =
        kernels_.try_emplace(kernel.source, static_cast<uint32_t>(plan_.kernels.size()));
    if (added) {
      source_bytes_ += kernel.source.size();
      TRY(Within(kernels_.size(), options_.limits.max_kernels, "kernels"));
      TRY(Within(source_bytes_, options_.limits.max_source_bytes, "bytes of generated source"));
      plan_.kernels.push_back(std::move(kernel));
    }
    return entry->second;
  }

  const DeviceCaps& caps_;
  const Options& options_;
  Plan& plan_;
  std::unordered_map<std::string, uint32_t> kernels_;
  uint64_t work_ = 0, dispatches_ = 0, source_bytes_ = 0;
};

}  // namespace

Result<> Assemble(const Program& program, const std::vector<Step>& steps, const std::vector<Range>& ranges,
                  const DeviceCaps& caps, const Options& options, Plan& plan) {
  Assembler assembler(caps, options, plan);
  const EmitContext context{program, ranges, plan.buffers, caps, options.poison};
  std::vector<Block*> open = {&plan.run};
  uint32_t wave = 0;
  for (const Step& step : steps) {
    const Node& first = program[step.group.first];
    Block& block = step.phase == Phase::kLoad    ? plan.load
                   : step.phase == Phase::kReset ? plan.reset
                                                 : *open.back();
    if (first.kind == Kind::kLoop) {
      block.loops.push_back({.position = block.dispatches.size()});
      open.push_back(&block.loops.back().body);
    } else if (first.kind == Kind::kEndLoop) {
      open.pop_back();
      open.back()->loops.back().active = ranges[TensorOfCell(program, first.cell)];
    } else {
      const std::string label = LabelOf(program, step.group);
      Result<std::vector<Launch>> launches = Emit(context, step.group);
      if (!launches) return Fail(launches.error().code, "{}: {}", label, launches.error().message);
      for (Launch& launch : *launches) {
        const bool starts_wave = std::exchange(wave, step.wave) != step.wave && !block.dispatches.empty();
        TRY(assembler.Append(block, std::move(launch), label, starts_wave));
      }
    }
  }
  return {};
}

}  // namespace tosavk::compiler
