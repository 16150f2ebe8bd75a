// Known answers for the features that drivers advertise and then get wrong.
#pragma once

#include <optional>

#include "vulkan/runtime.h"

namespace tosavk::vulkan {

enum class FastPath : uint8_t { kSubgroups, kMatrix, kLaneOrder, kAttention, kInt8Dot };

// A plan of one input and one output.
struct KnownAnswer {
  FastPath path;
  compiler::Plan plan;
  std::vector<std::byte> input, answer;
};

// One small kernel on the features that the path adds, if it adds any. `caps` must offer them.
std::optional<KnownAnswer> FeatureCheck(const compiler::DeviceCaps& caps, FastPath path);

// The path of the first check that the driver refuses or gets wrong. An error says nothing about any path.
Result<std::optional<FastPath>> FirstFailure(Device& device, std::vector<KnownAnswer> checks,
                                             const Seams& seams);

// Runs a trivial kernel to its end, so that the driver has been through its whole compiler.
Result<> RunFirstKernel(Device& device);

}  // namespace tosavk::vulkan
