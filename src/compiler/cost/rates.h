// What follows from a device's measured rates. vulkan/measure.h measures them.
#pragma once

#include "compiler/device_caps.h"

namespace tosavk::compiler {

// Each in a second, and above zero.
struct DeviceRates {
  double bytes = 0;                 // Read from device memory.
  double multiply_adds = 0;         // In FP32.
  double matrix_multiply_adds = 0;  // Of FP16 matrices. Zero if it was not measured.
  double dispatches = 0;            // Each behind a barrier.
  bool operator==(const DeviceRates&) const = default;
};

// Those of the GPU to which kHopperCosts is fitted.
extern const DeviceRates kHopperRates;

// Sizes submissions, which changes no result, and drops matrices that the driver emulates.
void ApplyLimits(const DeviceRates& rates, DeviceCaps& caps);

// Scales the fitted costs. They choose tilings, and so the order of sums. Rounding hides most noise, but some
// device lies on each boundary. So results repeat only if every process is given the very same rates.
void ApplyCosts(const DeviceRates& rates, DeviceCaps& caps);

}  // namespace tosavk::compiler
