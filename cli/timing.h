// What `bench` measures.
#pragma once

#include <cstdint>
#include <vector>

#include "cli/commands.h"
#include "tosavk/session.h"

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

// A loaded model whose inputs and outputs stay on the device.
struct Subject {
  Session session;
  std::vector<Tensor> inputs, outputs;
  Timeout timeout;
};

// Warms up, and fills in the iterations and their times, for as long as `options` say.
Result<> TimeRuns(const Subject& subject, const Options& options, Timing& timing);

// Of some requests, each from the caller's arrays to its results on the host.
struct Latencies {
  uint64_t requests = 0;
  double mean_us = 0, median_us = 0, p90_us = 0, p99_us = 0, max_us = 0;
};

// Requests of many shapes, on one loaded model.
struct StreamTiming {
  uint64_t shapes = 0;  // That differ.
  CompileCounts counts;
  Latencies all, without_compiling;
};

}  // namespace tosavk::cli
