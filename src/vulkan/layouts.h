// Finds out which elements of a cooperative matrix each lane holds.
#pragma once

#include <optional>
#include <span>

#include "vulkan/runtime.h"

namespace tosavk::vulkan {

struct Coordinates {
  uint32_t line = 0, along = 0;
  bool operator==(const Coordinates&) const = default;
};

// The layout of so many lines of `length` elements, given what each of `lanes` holds, lane after lane. None
// if no layout puts them there.
std::optional<compiler::MatrixLayout> FitLayout(std::span<const Coordinates> held, uint32_t lanes,
                                                uint32_t lines, uint32_t length);

// The device's matrices, each with its lane order if one fits. None if the driver refuses the probe.
Result<std::optional<std::vector<compiler::MatrixShape>>> ProbeLayouts(Device& device);

}  // namespace tosavk::vulkan
