// Known answers for the features that drivers advertise and then get wrong.
#pragma once

#include "vulkan/runtime.h"

namespace tosavk::vulkan {

enum class FastPath : uint8_t { kSubgroups, kMatrix, kLaneOrder, kAttention, kInt8Dot };

// Runs a plan of one input and one output. False if the driver refuses it, or the output is not `answer`.
Result<bool> Answers(Device& device, compiler::Plan plan, std::span<const std::byte> input,
                     std::span<const std::byte> answer, const Seams& seams);

// Runs one small kernel on the path, which the device's caps must offer. False if the driver refuses
// the kernel or its answer is wrong; an error says nothing about the path.
Result<bool> SelfCheck(Device& device, FastPath path, const Seams& seams);

}  // namespace tosavk::vulkan
