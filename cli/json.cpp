#include "cli/json.h"

#include <nlohmann/json.hpp>

#include "cli/text.h"

namespace tosavk::cli {
namespace {

using Json = nlohmann::ordered_json;

// A model's names need not be UTF-8.
std::string Dump(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

double Microseconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

template <typename Tensor>
Json ToJson(const std::vector<Tensor>& tensors) {
  Json list = Json::array();
  for (const Tensor& tensor : tensors) {
    list.push_back({{"name", tensor.name}, {"dtype", Name(tensor.dtype)}, {"shape", tensor.shape}});
  }
  return list;
}

Json PortsJson(const std::vector<Port>& ports) {
  Json list = ToJson(ports);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!ports[i].has_rank) list[i]["shape"] = nullptr;
    if (!ports[i].IsFixed()) list[i]["axes"] = ports[i].axes;
    if (const auto& entry = ports[i].quantization) {
      list[i]["quantization"] = {{"scale", entry->scale}, {"zero_point", entry->zero_point}};
    }
  }
  return list;
}

Json ToJson(const Model& model) {
  Json operators = Json::object();
  for (const OperatorCount& entry : model.info().operators) operators[entry.name] = entry.count;
  return {{"target", FormatTarget(model.info().target).value_or("")},
          {"inputs", PortsJson(model.inputs())},
          {"outputs", PortsJson(model.outputs())},
          {"variables", ToJson(model.info().variables)},
          {"operators", operators},
          {"metadata", model.metadata()}};
}

Json ToJson(std::span<const Comparison> comparisons) {
  Json list = Json::array();
  for (const Comparison& comparison : comparisons) {
    list.push_back({{"name", comparison.name},
                    {"mismatches", comparison.difference.mismatches},
                    {"max_error", comparison.difference.max_error},
                    {"relative_l2", comparison.difference.relative_l2}});
  }
  return list;
}

Json ToJson(const Latencies& times) {
  return {{"requests", times.requests}, {"mean_us", times.mean_us}, {"median_us", times.median_us},
          {"p90_us", times.p90_us},     {"p99_us", times.p99_us},   {"max_us", times.max_us}};
}

Json KernelJson(const PlanSummary& plan, uint32_t kernel, uint32_t dispatches) {
  return {{"id", kernel},
          {"family", plan.kernels[kernel].family},
          {"matrix_units", plan.kernels[kernel].matrix_units},
          {"dispatches", dispatches}};
}

}  // namespace

std::string DevicesJson(std::span<const DeviceDescription> devices) {
  Json list = Json::array();
  for (const DeviceDescription& device : devices) {
    std::string uuid;
    for (const uint8_t byte : device.identity.uuid) uuid += Format("{:02x}", byte);
    list.push_back({{"index", device.index},
                    {"name", device.name},
                    {"driver", device.driver},
                    {"vulkan", device.vulkan_version},
                    {"type", device.type},
                    {"class", ClassName(device)},
                    {"uuid", uuid},
                    {"vendor_id", device.identity.vendor_id},
                    {"device_id", device.identity.device_id},
                    {"memory_domains", DomainNames(device)},
                    {"features", device.features}});
  }
  return Dump(list);
}

std::string ModelJson(const Model& model) { return Dump(ToJson(model)); }

std::string PlanJson(const Model& model, const PlanSummary& plan, const DeviceDescription& device) {
  std::vector<uint32_t> uses(plan.kernels.size());
  Json schedule = Json::array(), kernels = Json::array();
  for (const DispatchSummary& dispatch : plan.dispatches) {
    ++uses[dispatch.kernel];
    schedule.push_back({{"kernel", dispatch.kernel},
                        {"family", plan.kernels[dispatch.kernel].family},
                        {"matrix_units", plan.kernels[dispatch.kernel].matrix_units},
                        {"label", dispatch.label},
                        {"workgroups", dispatch.workgroups},
                        {"barrier", dispatch.barrier},
                        {"reads_from", dispatch.reads_from}});
  }
  for (uint32_t kernel = 0; kernel < uses.size(); ++kernel) {
    if (uses[kernel] != 0) kernels.push_back(KernelJson(plan, kernel, uses[kernel]));
  }
  Json json = ToJson(model);
  json["device"] = device.name;
  json["dispatches"] = plan.dispatches.size();
  json["arena_bytes"] = plan.arena_bytes;
  json["peak_live_bytes"] = plan.peak_live_bytes;
  json["constant_bytes"] = plan.constant_bytes;
  json["dimensions"] = Json::array();
  json["guards"] = Json::array();
  for (const auto& [symbol, name, least, most, equals, cause] : plan.dimensions) {
    json["dimensions"].push_back({{"symbol", symbol},
                                  {"name", name},
                                  {"least", least},
                                  {"most", most},
                                  {"equals", equals},
                                  {"cause", cause}});
  }
  for (const auto& [condition, cause] : plan.guards)
    json["guards"].push_back({{"condition", condition}, {"cause", cause}});
  json["kernels"] = kernels;
  json["schedule"] = schedule;
  return Dump(json);
}

std::string CheckJson(std::span<const Error> errors) {
  Json list = Json::array();
  for (const Error& error : errors) list.push_back({{"code", Name(error.code)}, {"message", error.message}});
  return Dump({{"ok", errors.empty()}, {"errors", list}});
}

std::string RunJson(const Session& session, const std::vector<HostTensor>& outputs,
                    std::span<const Comparison> comparisons) {
  return Dump({{"device", session.device().backend().Description().name},
               {"outputs", ToJson(outputs)},
               {"comparisons", ToJson(comparisons)}});
}

std::string BenchJson(const Session& session, const Timing& timing, std::span<const Comparison> comparisons) {
  const ProgramInfo& info = session.info();
  Json json = {{"device", session.device().backend().Description().name},
               {"open_ms", timing.open_ms},
               {"load_ms", timing.load_ms},
               {"kernels_compiled", info.kernels_compiled},
               {"kernels_from_cache", info.kernels_from_cache},
               {"dispatches", info.plan.dispatches.size()},
               {"iterations", timing.iterations},
               {"min_us", timing.min_us},
               {"median_us", timing.median_us},
               {"p99_us", timing.p99_us},
               {"submit_us", timing.submit_us},
               {"comparisons", ToJson(comparisons)}};
  for (const KernelTime& time : timing.kernels) {
    Json kernel = KernelJson(info.plan, time.kernel, time.dispatches);
    kernel["label"] = info.plan.dispatches[time.first_dispatch].label;
    kernel["gpu_us"] = time.us;
    json["kernels"].push_back(kernel);
  }
  for (const DispatchTiming& time : timing.dispatches) {
    const DispatchSummary& dispatch = info.plan.dispatches[time.dispatch];
    json["schedule"].push_back({{"kernel", dispatch.kernel},
                                {"label", dispatch.label},
                                {"workgroups", dispatch.workgroups},
                                {"work", dispatch.work},
                                {"gpu_us", Microseconds(time.duration_ns)}});
  }
  return Dump(json);
}

std::string StreamJson(const DeviceDescription& device, const StreamTiming& timing) {
  return Dump({{"device", device.name},
               {"shapes", timing.shapes},
               {"classes", timing.counts.classes},
               {"fixed_shapes", timing.counts.fixed_shapes},
               {"kernels_compiled", timing.counts.kernels_compiled},
               {"kernels_from_cache", timing.counts.kernels_from_cache},
               {"all", ToJson(timing.all)},
               {"without_compiling", ToJson(timing.without_compiling)}});
}

std::string TuneJson(const DeviceDescription& device, const TuneReport& report) {
  return Dump({{"device", device.name},
               {"candidates", report.candidates},
               {"rejected", report.rejected},
               {"improved", report.improved},
               {"before_us", report.before_us},
               {"after_us", report.after_us},
               {"store", report.store}});
}

std::string TraceJson(const Session& session, std::span<const DispatchTiming> dispatches) {
  const PlanSummary& plan = session.info().plan;
  Json events = Json::array();
  events.push_back({{"name", "process_name"},
                    {"ph", "M"},
                    {"pid", 1},
                    {"args", {{"name", session.device().backend().Description().name}}}});
  for (const DispatchTiming& time : dispatches) {
    const DispatchSummary& dispatch = plan.dispatches[time.dispatch];
    events.push_back({{"name", dispatch.label},
                      {"cat", plan.kernels[dispatch.kernel].family},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", Microseconds(time.start_ns)},
                      {"dur", Microseconds(time.duration_ns)},
                      {"args", {{"kernel", dispatch.kernel}, {"workgroups", dispatch.workgroups}}}});
  }
  return Dump({{"displayTimeUnit", "ns"}, {"traceEvents", events}});
}

}  // namespace tosavk::cli
