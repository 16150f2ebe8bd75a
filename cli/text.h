// What the commands print for people.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/compare.h"
#include "cli/setup.h"
#include "cli/timing.h"

namespace tosavk::cli {

std::string ClassName(const DeviceDescription& device);
std::vector<std::string> DomainNames(const DeviceDescription& device);

std::string DevicesText(std::span<const DeviceDescription> devices);
std::string ModelText(const Model& model);
std::string PlanText(const PlanSummary& plan, const DeviceDescription& device);
std::string OutputsText(std::span<const HostTensor> outputs);
// Only those that match: the others are errors.
std::string MatchesText(std::span<const Comparison> comparisons);
std::string BenchText(const Session& session, const Timing& timing);
std::string StreamText(const DeviceDescription& device, const StreamTiming& timing);
std::string TuneText(const DeviceDescription& device, const TuneReport& report);

// For Graphviz: a node for each input, dispatch and output.
std::string PlanDot(const ModelInfo& model, const PlanSummary& plan);

}  // namespace tosavk::cli
