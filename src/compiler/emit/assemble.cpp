#include "compiler/emit/assemble.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "base/arithmetic.h"
#include "compiler/emit/signature.h"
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

std::string LabelOf(const Program& program, const Group& group) {
  std::vector<std::string_view> names;
  std::string label;
  for (const NodeId id : group.nodes) {
    const Node& node = program[id];
    const bool counts = !node.Is<ir::Literal, ir::View>() && !node.origin.empty();
    if (!counts || std::ranges::find(names, node.origin) != names.end()) continue;
    label += Format("{}{}", names.empty() ? "" : "+", node.origin);
    names.push_back(node.origin);
  }
  return label.empty() ? "copy" : label;
}

// A launch whose kernel is in the plan. Its tensors are places in Parameters, so it serves each group
// that has the signature of the one that it was written for.
struct Pattern {
  Launch launch;
  uint32_t kernel;
};

// The groups of one signature.
struct Kin {
  // The offsets that each of their slices takes.
  struct Offsets {
    int64_t least, most, step = 0;
  };
  std::vector<Offsets> offsets;
  std::vector<Pattern> patterns;

  void Add(const Program& program, const std::vector<NodeId>& slices) {
    for (size_t i = 0; i < slices.size(); ++i) {
      const int64_t offset = program[slices[i]].As<View>().offset;
      if (i == offsets.size()) offsets.push_back({offset, offset});
      const auto [least, most, step] = offsets[i];
      offsets[i] = {std::min(least, offset), std::max(most, offset), std::gcd(step, offset - least)};
    }
  }

  // A slice that is the same in all stays a constant of the kernel.
  std::vector<MovingSlice> MovingSlices(const std::vector<NodeId>& slices) const {
    std::vector<MovingSlice> moving;
    for (size_t i = 0; i < slices.size(); ++i) {
      const auto [least, most, step] = offsets[i];
      if (step != 0) moving.push_back({slices[i], least, step, (most - least) / step + 1});
    }
    return moving;
  }
};

class Assembler {
 public:
  Assembler(const EmitContext& context, const Options& options, Plan& plan)
      : context_(context), caps_(context.caps), options_(options), plan_(plan) {}

  Result<> Run(const std::vector<Step>& steps) {
    const Program& program = context_.program;
    // Kernels are counted before any is written, so that a refusal comes early.
    std::unordered_map<std::string, Kin> by_signature;
    std::vector<std::pair<Kin*, Parameters>> calls;
    for (const Step& step : steps) {
      if (!step.group.HasKernel()) continue;
      Parameters parameters = ParametersOf(program, step.group);
      Kin& kin = by_signature[SignatureOf(context_, step.group, parameters)];
      kin.Add(program, parameters.slices);
      calls.emplace_back(&kin, std::move(parameters));
      TRY(Within(by_signature.size(), options_.limits.max_kernels, "kernels", "max_kernels"));
    }

    std::vector<Block*> open = {&plan_.run};
    auto next = calls.begin();
    auto upload = plan_.uploads.begin();
    for (const Step& step : steps) {
      for (; upload != plan_.uploads.end() && &steps[upload->position] == &step; ++upload)
        upload->position = plan_.load.dispatches.size();
      const Node& first = program[step.group.first];
      Block& block = step.phase == Phase::kLoad    ? plan_.load
                     : step.phase == Phase::kReset ? plan_.reset
                                                   : *open.back();
      if (first.Is<ir::Loop>()) {
        TRY(AppendLoop(block, first.As<ir::Loop>()));
        open.push_back(&block.loops.back().body);
      } else if (first.Is<ir::EndLoop>()) {
        open.pop_back();
        if (Loop& loop = open.back()->loops.back(); !loop.count) loop.active = RangeOf(first.buffer());
        repeats_ = 1;
      } else if (step.group.HasKernel()) {
        const auto& [kin, parameters] = *next++;
        TRY(AppendStep(block, step, *kin, parameters));
      }
    }
    return {};
  }

 private:
  Range RangeOf(MutableBufferId buffer) const {
    return context_.ranges[TensorOfBuffer(context_.program, buffer)];
  }

  Result<> AppendLoop(Block& block, const ir::Loop& node) {
    Loop& loop = block.loops.emplace_back(Loop{.position = block.dispatches.size(), .count = node.count});
    repeats_ = loop.count.value_or(1);
    for (const auto& [first, second] : node.swaps) {
      loop.swaps.emplace_back(RangeOf(first), RangeOf(second));
      if (!caps_.addresses && RangeOf(first).buffer != RangeOf(second).buffer)
        return Fail(ErrorCode::kResourceLimit, "the two copies of a loop's value do not share a descriptor");
    }
    return {};
  }

  Result<> AppendStep(Block& block, const Step& step, Kin& kin, const Parameters& parameters) {
    const std::string label = LabelOf(context_.program, step.group);
    const std::vector<TensorId>& tensors = parameters.tensors;
    const std::vector<MovingSlice> slices = kin.MovingSlices(parameters.slices);
    if (kin.patterns.empty()) kin.patterns = TRY(Write(step.group, parameters, slices, label));
    for (const auto& [launch, kernel] : kin.patterns) {
      Dispatch dispatch{.kernel = kernel, .arguments = launch.arguments, .label = label + launch.detail};
      for (const MovingSlice& slice : slices) {
        const int64_t offset = context_.program[slice.view].As<View>().offset;
        dispatch.offsets.push_back(static_cast<uint32_t>((offset - slice.first) / slice.step));
      }
      if (parameters.iterates) {
        dispatch.iteration = dispatch.offsets.size();
        dispatch.offsets.push_back(0);
      }
      for (const NodeId check : parameters.checks)
        dispatch.offsets.push_back(StatusOf(context_.program[check].As<ir::Check>().number));
      dispatch.checks = static_cast<uint32_t>(parameters.checks.size());
      dispatch.reads_status = WhenOf(context_.program, step.group) != When::kAlways;
      for (size_t i = 0; i < launch.tensors.size(); ++i)
        dispatch.arguments[i].range = context_.ranges[tensors[launch.tensors[i]]];
      const bool starts_level = std::exchange(level_, step.level) != step.level && !block.dispatches.empty();
      TRY(AppendCut(block, std::move(dispatch), launch, starts_level));
    }
    return {};
  }

  Result<std::vector<Pattern>> Write(const Group& group, const Parameters& parameters,
                                     std::span<const MovingSlice> slices, const std::string& label) {
    EmitContext context = context_;
    context.slices = slices;
    context.iterates = parameters.iterates;
    context.checks = parameters.checks;
    const std::vector<TensorId>& tensors = parameters.tensors;
    Result<std::vector<Launch>> launches = Emit(context, group);
    if (!launches) {
      launches.error().message.insert(0, label + ": ");
      return std::unexpected(launches.error());
    }
    std::vector<Pattern> patterns;
    for (Launch& launch : *launches) {
      if (launch.kernel.bindings > caps_.max_storage_buffers) {
        return Fail(ErrorCode::kResourceLimit, "{} needs {} storage buffers, and this device binds {}", label,
                    launch.kernel.bindings, caps_.max_storage_buffers);
      }
      for (TensorId& tensor : launch.tensors)
        tensor = static_cast<TensorId>(std::ranges::find(tensors, tensor) - tensors.begin());
      const uint32_t kernel = TRY(Share(std::move(launch.kernel)));
      patterns.push_back({std::move(launch), kernel});
    }
    return patterns;
  }

  // Groups that differ may still come to the same source.
  Result<uint32_t> Share(Kernel kernel) {
    source_bytes_ += kernel.source.size();
    TRY(Within(source_bytes_, options_.limits.max_source_bytes, "bytes of generated source",
               "max_source_bytes"));
    const auto [entry, added] =
        kernels_.try_emplace(kernel.source, static_cast<uint32_t>(plan_.kernels.size()));
    if (added) plan_.kernels.push_back(std::move(kernel));
    TRY(Within(kernels_.size(), options_.limits.max_kernels, "kernels", "max_kernels"));
    return entry->second;
  }

  // Long work is cut into runs of groups, so that the Vulkan layer can submit them apart.
  Result<> AppendCut(Block& block, Dispatch dispatch, const Launch& launch, bool starts_level) {
    const ProgramLimits& limits = options_.limits;
    work_ = SaturatingAdd(work_, launch.work);
    TRY(Within(work_, limits.max_work, "estimated operations", "max_work"));
    if (launch.groups > INT32_MAX)
      return Fail(ErrorCode::kResourceLimit, "a kernel needs more than {} workgroups", INT32_MAX);
    const uint64_t work_per_group = std::max<uint64_t>(CeilDiv(launch.work, launch.groups), 1);
    const uint64_t most = std::clamp<uint64_t>(caps_.max_submit_work / work_per_group, 1,
                                               uint64_t{caps_.max_group_count} * caps_.max_group_count);
    for (uint64_t first = 0; first < launch.groups; first += most) {
      TRY(Within(dispatches_ += repeats_, limits.max_dispatches, "dispatches", "max_dispatches"));
      const auto groups = static_cast<uint32_t>(std::min(most, launch.groups - first));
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

  const EmitContext& context_;
  const DeviceCaps& caps_;
  const Options& options_;
  Plan& plan_;
  std::unordered_map<std::string, uint32_t> kernels_;
  uint64_t work_ = 0, dispatches_ = 0, source_bytes_ = 0;
  uint32_t level_ = 0;
  uint32_t repeats_ = 1;  // How often a dispatch is recorded.
};

}  // namespace

Result<> Assemble(const Program& program, const std::vector<Step>& steps, const std::vector<Range>& ranges,
                  const DeviceCaps& caps, const Options& options, Plan& plan) {
  const EmitContext context{program, ranges, plan.buffers, caps, options.poison, options.verify};
  return Assembler(context, options, plan).Run(steps);
}

}  // namespace tosavk::compiler
