// All the JSON that the command line reads and writes. Scripts depend on its keys.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/compare.h"
#include "cli/timing.h"

namespace tosavk::cli {

struct NamedFile {
  std::string name, path;
};

// The desc.json of one of Arm's test cases.
struct TestCase {
  std::string model;
  std::vector<NamedFile> inputs;
  std::vector<NamedFile> outputs;  // With bare file names.
};

Outcome<TestCase> ReadTestCase(const std::string& path);

std::string DevicesJson(std::span<const DeviceDescription> devices);
std::string ModelJson(const ModelInfo& model);
std::string PlanJson(const ModelInfo& model, const PlanSummary& plan, const DeviceDescription& device);
std::string CheckJson(std::span<const Error> errors);
std::string RunJson(const Session& session, std::span<const Comparison> comparisons);
std::string BenchJson(const Session& session, const Timing& timing, std::span<const Comparison> comparisons);

// In Chrome's trace event format.
std::string TraceJson(const Session& session, std::span<const DispatchTiming> dispatches);

}  // namespace tosavk::cli
