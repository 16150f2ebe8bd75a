// All the JSON that the command line writes. Scripts depend on its keys.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/compare.h"
#include "cli/setup.h"
#include "cli/timing.h"

namespace tosavk::cli {

std::string DevicesJson(std::span<const DeviceDescription> devices);
std::string ModelJson(const Model& model);
std::string PlanJson(const Model& model, const PlanSummary& plan, const DeviceDescription& device);
std::string CheckJson(std::span<const Error> errors);
std::string RunJson(const Session& session, const std::vector<HostTensor>& outputs,
                    std::span<const Comparison> comparisons);
std::string BenchJson(const Session& session, const Timing& timing, std::span<const Comparison> comparisons);
std::string StreamJson(const DeviceDescription& device, const StreamTiming& timing);
std::string TuneJson(const DeviceDescription& device, const TuneReport& report);

// In Chrome's trace event format.
std::string TraceJson(const Session& session, std::span<const DispatchTiming> dispatches);

}  // namespace tosavk::cli
