// The graphs that `report` runs, each with its answer as the host computes it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tosavk/dtype.h"

namespace tosavk::cli {

// It has one output.
struct ReportGraph {
  std::vector<std::byte> file;
  std::vector<std::vector<std::byte>> inputs;
  std::function<double(int64_t index)> expected;
  double rtol = 0;
};

struct ReportCase {
  std::string name;
  std::function<ReportGraph()> make;
};

// Each kind of kernel at sizes that are ragged against every tile, and at sizes that fill a device.
std::vector<ReportCase> ReportCases();

}  // namespace tosavk::cli
