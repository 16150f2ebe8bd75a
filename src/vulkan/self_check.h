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

// Runs one workgroup of `kernel`, which reads the words at binding 0 and writes so many at binding 1. None if
// the driver refuses it.
Result<std::optional<std::vector<uint32_t>>> RunKernel(Device& device, const compiler::Kernel& kernel,
                                                       std::vector<uint32_t> input, size_t output_words);

// One subgroup with the matrices of `caps`. `rest` reads the words `x` and writes the words `y`.
compiler::Kernel MatrixKernel(const compiler::DeviceCaps& caps, std::string_view rest);

// Runs a trivial kernel to its end, so that the driver has been through its whole compiler.
Result<> RunFirstKernel(Device& device);

}  // namespace tosavk::vulkan
