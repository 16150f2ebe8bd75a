// What `bench` measures.
#pragma once

#include <cstdint>
#include <vector>

#include "tosavk/plan.h"

namespace tosavk::cli {

struct KernelTime {
  uint32_t kernel = 0;
  uint32_t first_dispatch = 0;
  uint32_t dispatches = 0;
  double us = 0;  // Over all of its dispatches in one run.
};

struct Timing {
  double open_ms = 0, load_ms = 0;
  uint64_t iterations = 0;
  double min_us = 0, median_us = 0, p99_us = 0;  // From submit to completion.
  double submit_us = 0;                          // The median host time of submit alone.
  // With --profile or --trace: one typical run, and its kernels with the slowest first.
  std::vector<DispatchTiming> dispatches;
  std::vector<KernelTime> kernels;
};

}  // namespace tosavk::cli
