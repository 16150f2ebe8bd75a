#include "compiler/emit/commands.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "compiler/emit/emit.h"
#include "compiler/emit/signature.h"
#include "compiler/failure.h"

namespace tosavk::compiler {
namespace {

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
      const int64_t offset = program[slices[i]].As<View>().offset.Pin();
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

class CommandWriter {
 public:
  CommandWriter(const EmitContext& context, const Options& options, Plan& plan)
      : context_(context), program_(context.program), caps_(context.caps), options_(options), plan_(plan) {}

  Result<std::vector<Command>> Run(const std::vector<Step>& steps) {
    // Kernels are counted before any is written, so that a refusal comes early.
    std::unordered_map<std::string, Kin> by_signature;
    std::vector<std::pair<Kin*, Parameters>> calls;
    for (const Step& step : steps) {
      if (!step.group.HasKernel()) continue;
      Parameters parameters = ParametersOf(program_, step.group);
      Kin& kin = by_signature[SignatureOf(context_, step.group, parameters)];
      kin.Add(program_, parameters.slices);
      calls.emplace_back(&kin, std::move(parameters));
      TRY(Within(by_signature.size(), options_.limits.max_kernels, "kernels", "max_kernels"));
    }

    std::vector<Command> commands;
    auto next = calls.begin();
    for (size_t i = 0; i < steps.size(); ++i) {
      const Step& step = steps[i];
      const Node& first = program_[step.group.first];
      if (const auto* loop = first.If<ir::Loop>()) {
        LoopStart start{loop->count};
        for (const auto& [a, b] : loop->swaps)
          start.swaps.emplace_back(TensorOfBuffer(program_, a), TensorOfBuffer(program_, b));
        commands.push_back({i, step.phase, std::move(start)});
      } else if (first.Is<ir::EndLoop>()) {
        commands.push_back({i, step.phase, LoopEnd{TensorOfBuffer(program_, first.buffer())}});
      } else if (step.group.HasKernel()) {
        const auto& [kin, parameters] = *next++;
        for (KernelCall& call : TRY(CallsOf(step, *kin, parameters)))
          commands.push_back({i, step.phase, std::move(call)});
      }
    }
    return commands;
  }

 private:
  Result<std::vector<KernelCall>> CallsOf(const Step& step, Kin& kin, const Parameters& parameters) {
    const std::string label = LabelOf(program_, step.group);
    const std::vector<MovingSlice> slices = kin.MovingSlices(parameters.slices);
    if (kin.patterns.empty()) kin.patterns = TRY(Write(step.group, parameters, slices, label));
    std::vector<KernelCall> calls;
    for (const auto& [launch, kernel] : kin.patterns) {
      Dispatch dispatch{.kernel = kernel, .arguments = launch.arguments, .label = label + launch.detail};
      for (const MovingSlice& slice : slices) {
        const int64_t offset = program_[slice.view].As<View>().offset.Pin();
        dispatch.offsets.push_back(static_cast<uint32_t>((offset - slice.first) / slice.step));
      }
      if (parameters.iterates) {
        dispatch.iteration = dispatch.offsets.size();
        dispatch.offsets.push_back(0);
      }
      for (const NodeId check : parameters.checks)
        dispatch.offsets.push_back(StatusOf(program_[check].As<ir::Check>().number));
      dispatch.checks = static_cast<uint32_t>(parameters.checks.size());
      dispatch.sizes = static_cast<uint32_t>(launch.sizes.size());
      dispatch.reads_status = WhenOf(program_, step.group) != When::kAlways;
      std::vector<TensorId> tensors;
      for (const TensorId place : launch.tensors) tensors.push_back(parameters.tensors[place]);
      calls.push_back(
          {std::move(dispatch), std::move(tensors), launch.sizes, launch.groups, launch.work, step.level});
    }
    return calls;
  }

  Result<std::vector<Pattern>> Write(const Group& group, const Parameters& parameters,
                                     std::span<const MovingSlice> slices, const std::string& label) {
    EmitContext context = context_;
    context.slices = slices;
    context.iterates = parameters.iterates;
    context.checks = parameters.checks;
    context.room_for_sizes = parameters.FreeOffsets() - slices.size();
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

  const EmitContext& context_;
  const Program& program_;
  const DeviceCaps& caps_;
  const Options& options_;
  Plan& plan_;
  std::unordered_map<std::string, uint32_t> kernels_;
  uint64_t source_bytes_ = 0;
};

}  // namespace

Result<std::vector<Command>> WriteCommands(const Program& program, const std::vector<Step>& steps,
                                           const std::vector<Range>& ranges, const DeviceCaps& caps,
                                           const Options& options, Plan& plan) {
  const EmitContext context{program, ranges, plan.buffers, caps, options.poison, options.verify};
  return CommandWriter(context, options, plan).Run(steps);
}

}  // namespace tosavk::compiler
