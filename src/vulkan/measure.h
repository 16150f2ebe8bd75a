// Finds how fast a device reads, multiplies and dispatches.
#pragma once

#include "vulkan/runtime.h"

namespace tosavk::vulkan {

struct Sample {
  double work, seconds;
};

struct Benchmark {
  uint32_t most_size;
  // Runs once, at a size that is a power of two. The work is in proportion to the size, where it can be.
  std::function<Result<Sample>(uint32_t size)> run;
};

// Each benchmark's best work in a second. They start at size one, and grow until a run takes a few
// milliseconds, so none comes near a watchdog and a slow device takes no longer than a fast one.
Result<std::vector<double>> BestRates(std::span<const Benchmark> benchmarks);

// Nothing else may be using the device, and it must have no gate.
Result<compiler::DeviceRates> MeasureRates(Device& device);

}  // namespace tosavk::vulkan
