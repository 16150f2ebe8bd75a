#include "cli/text.h"

#include <algorithm>
#include <map>

#include "base/element_count.h"
#include "cli/arrays.h"

namespace tosavk::cli {
namespace {

std::string Join(const std::vector<std::string>& words) {
  std::string list;
  for (const std::string& word : words) list += (list.empty() ? "" : ", ") + word;
  return list.empty() ? "none" : list;
}

std::string Size(uint64_t bytes) {
  if (bytes < 1024) return Format("{} B", bytes);
  const double kib = static_cast<double>(bytes) / 1024;
  return kib < 1024 ? Format("{:.1f} KiB", kib) : Format("{:.1f} MiB", kib / 1024);
}

std::string PortLines(std::string_view role, std::span<const Port> ports) {
  std::string text;
  for (size_t i = 0; i < ports.size(); ++i) {
    text += Format("{:<12}{} {}", Format("{} {}", role, i), Quote(ports[i].name), ports[i].Describe());
    if (const auto& entry = ports[i].quantization) {
      text += Format(", scale {:.6g}, zero point {}", entry->scale, entry->zero_point);
    }
    text += '\n';
  }
  return text;
}

std::string KernelName(const PlanSummary& plan, uint32_t kernel) {
  return plan.kernels[kernel].family + (plan.kernels[kernel].matrix_units ? " (matrix units)" : "");
}

// Empty for a plan of fixed sizes.
std::string ClassLines(const PlanSummary& plan) {
  const auto because = [](const std::string& cause) { return cause.empty() ? "" : ", for " + cause; };
  std::string text;
  for (const auto& [symbol, name, least, most, equals, cause] : plan.dimensions) {
    text += Format("dimension   {} {}: {}\n", symbol, name,
                   !equals.empty() ? "= " + equals + because(cause)
                   : least == most ? Format("{}", least)
                                   : Format("{} to {}", least, most));
  }
  // The compiler's proofs leave dozens, which hold for any shape that the model can take.
  constexpr size_t kMostForEachCause = 4;
  std::map<std::string_view, size_t> counts;
  for (const auto& [condition, cause] : plan.guards) {
    if (++counts[cause] <= kMostForEachCause) text += Format("guard       {}{}\n", condition, because(cause));
  }
  for (const auto& [cause, count] : counts) {
    if (count > kMostForEachCause)
      text += Format("guards      {} more{}; --json has all\n", count - kMostForEachCause,
                     because(std::string(cause)));
  }
  return text;
}

std::string LatencyLine(std::string_view name, const Latencies& times) {
  return Format("{:<18}{:>9}{:>12.1f}{:>12.1f}{:>12.1f}{:>12.1f}{:>12.1f}\n", name, times.requests,
                times.mean_us, times.median_us, times.p90_us, times.p99_us, times.max_us);
}

std::string DotEscape(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    if (character == '"' || character == '\\') escaped += '\\';
    escaped += character;
  }
  return escaped;
}

}  // namespace

std::string ClassName(const DeviceDescription& device) {
  return device.identity.device_class == AcceleratorClass::kGpu ? "GPU" : "OTHER";
}

std::vector<std::string> DomainNames(const DeviceDescription& device) {
  std::vector<std::string> names;
  if (device.capabilities & kHostVisibleMemory) names.emplace_back("host");
  if (device.capabilities & kDeviceLocalMemory) names.emplace_back("device");
  if (device.capabilities & kSharedMemory) names.emplace_back("shared");
  return names;
}

std::string DevicesText(std::span<const DeviceDescription> devices) {
  std::string text;
  for (const DeviceDescription& device : devices) {
    // Only its host can describe a guest's device, and asking would reset it.
    if (device.vulkan_version.empty()) {
      text += Format("{}: {}\n   at        {}\n", device.index, device.name, device.driver);
      continue;
    }
    text +=
        Format("{}: {}\n   driver    {}, Vulkan {}\n   class     {} ({})\n   memory    {}\n   features  {}\n",
               device.index, device.name, device.driver, device.vulkan_version, ClassName(device),
               device.type, Join(DomainNames(device)), Join(device.features));
  }
  return text;
}

std::string ModelText(const Model& model) {
  std::string ports = PortLines("input", model.inputs()) + PortLines("output", model.outputs());
  for (const auto& [key, value] : model.metadata())
    ports += Format("metadata    {} {}\n", Quote(key), Quote(value));
  if (!std::ranges::all_of(model.inputs(), &Port::IsFixed))
    return ports + "Give --shape to see the graph that it becomes.\n";
  if (const Result<> whole = model.RequireFixed(); !whole)
    return Format("{}It runs in stages:\n{}\n", ports, whole.error().message);
  const ModelInfo& info = model.info();
  std::vector<std::string> operators;
  for (const OperatorCount& entry : info.operators)
    operators.push_back(Format("{} {}", entry.count, entry.name));
  std::vector<Port> variables;
  for (const TensorInfo& variable : info.variables)
    variables.push_back({variable.name, variable.dtype, variable.shape});
  return Format("target      {}\n{}{}operators   {}\nconstants   {}\n",
                FormatTarget(info.target).value_or(""), ports, PortLines("variable", variables),
                Join(operators), Size(info.constant_bytes));
}

std::string PlanText(const PlanSummary& plan, const DeviceDescription& device) {
  std::string text = Format(
      "\ndevice      {}\ndispatches  {}\narena       {} (at most {} live)\nresident    {} of constants and "
      "variables\n{}\n{:>4}  {:>6}  {:<26}  {:>10}  operators\n",
      device.name, plan.dispatches.size(), Size(plan.arena_bytes), Size(plan.peak_live_bytes),
      Size(plan.constant_bytes), ClassLines(plan), "#", "kernel", "family", "workgroups");
  for (size_t i = 0; i < plan.dispatches.size(); ++i) {
    const DispatchSummary& dispatch = plan.dispatches[i];
    text += Format("{:>4}  {:>6}  {:<26}  {:>10}  {}\n", i, dispatch.kernel,
                   KernelName(plan, dispatch.kernel), dispatch.workgroups, dispatch.label);
  }
  return text;
}

std::string OutputsText(std::span<const HostTensor> outputs) {
  constexpr size_t kShown = 8;
  std::string text;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const HostTensor& output = outputs[i];
    const size_t count = ElementCount(output.shape);
    std::vector<std::string> values;
    while (values.size() < std::min(count, kShown)) values.push_back(FormatElement(output, values.size(), 6));
    text +=
        Format("output {} {} {}: {}{}\n", i, Quote(output.name),
               tosavk::FormatType(output.dtype, output.shape), Join(values), count > kShown ? ", ..." : "");
  }
  return text;
}

std::string MatchesText(std::span<const Comparison> comparisons) {
  std::string text;
  for (const Comparison& comparison : comparisons) {
    if (comparison.difference.mismatches != 0) continue;
    text +=
        Format("output {} matches: largest error {:.3g}, relative L2 error {:.3g}\n", Quote(comparison.name),
               comparison.difference.max_error, comparison.difference.relative_l2);
  }
  return text;
}

std::string BenchText(const Session& session, const Timing& timing) {
  const ProgramInfo& info = session.info();
  std::string text = Format(
      "device      {}\nload        {:.1f} ms ({} kernels compiled, {} from the cache)\ndispatches  {}\n"
      "median      {:.1f} us ({} runs; least {:.1f}, p99 {:.1f}; submit {:.1f})\n",
      session.device().backend().Description().name, timing.load_ms, info.kernels_compiled,
      info.kernels_from_cache, info.plan.dispatches.size(), timing.median_us, timing.iterations,
      timing.min_us, timing.p99_us, timing.submit_us);
  if (timing.kernels.empty()) return text;

  double total = 0;
  for (const KernelTime& time : timing.kernels) total += time.us;
  text += Format("\n{:>10}  {:>6}  {:>5}  {:>6}  {:<26}  operators\n", "GPU us", "share", "calls", "kernel",
                 "family");
  for (const KernelTime& time : timing.kernels) {
    text += Format("{:>10.1f}  {:>5.1f}%  {:>5}  {:>6}  {:<26}  {}\n", time.us,
                   total > 0 ? 100 * time.us / total : 0, time.dispatches, time.kernel,
                   KernelName(info.plan, time.kernel), info.plan.dispatches[time.first_dispatch].label);
  }
  return text + Format("{:>10.1f}  in all\n", total);
}

std::string StreamText(const DeviceDescription& device, const StreamTiming& timing) {
  const CompileCounts& counts = timing.counts;
  return Format("device      {}\nshapes      {}, in {} classes and {} plans of fixed sizes\n", device.name,
                timing.shapes, counts.classes, counts.fixed_shapes) +
         Format("kernels     {} compiled, {} from the cache\n\n", counts.kernels_compiled,
                counts.kernels_from_cache) +
         Format("{:<18}{:>9}{:>12}{:>12}{:>12}{:>12}{:>12}\n", "us", "requests", "mean", "median", "p90",
                "p99", "most") +
         LatencyLine("all", timing.all) + LatencyLine("without compiling", timing.without_compiling);
}

std::string TuneText(const DeviceDescription& device, const TuneReport& report) {
  const std::string head = Format("device      {}\ncandidates  {} timed\n", device.name, report.candidates);
  if (report.improved == 0)
    return head + Format("median      {:.1f} us; nothing was clearly faster\n", report.before_us);
  return head + Format("median      {:.1f} us, down from {:.1f}\nstored      {} choices, in {}\n",
                       report.after_us, report.before_us, report.improved, report.store);
}

std::string PlanDot(const ModelInfo& model, const PlanSummary& plan) {
  std::string text = "digraph plan {\n  node [fontname=\"sans-serif\"];\n";
  size_t next_slot = 0;
  for (const auto* tensors : {&model.inputs, &model.outputs}) {
    for (const TensorInfo& tensor : *tensors) {
      text += Format("  slot{} [label=\"{}\\n{}\"];\n", next_slot++, DotEscape(Quote(tensor.name)),
                     tosavk::FormatType(tensor.dtype, tensor.shape));
    }
  }
  for (size_t i = 0; i < plan.dispatches.size(); ++i) {
    const DispatchSummary& dispatch = plan.dispatches[i];
    text += Format("  dispatch{} [shape=box, style=filled, fillcolor={}, label=\"{}\\n{}\"];\n", i,
                   plan.kernels[dispatch.kernel].matrix_units ? "lightblue" : "whitesmoke",
                   KernelName(plan, dispatch.kernel), DotEscape(dispatch.label));
    for (const uint32_t source : dispatch.reads_from)
      text += Format("  dispatch{} -> dispatch{};\n", source, i);
    for (const uint32_t slot : dispatch.slots) {
      text += slot < model.inputs.size() ? Format("  slot{} -> dispatch{};\n", slot, i)
                                         : Format("  dispatch{} -> slot{};\n", i, slot);
    }
  }
  return text + "}\n";
}

}  // namespace tosavk::cli
