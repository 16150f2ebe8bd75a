// Known answers for kernels as the compiler generates them, with its own types, layouts and stores.
#pragma once

#include "vulkan/self_check.h"

namespace tosavk::backend {

struct KnownAnswer {
  compiler::Plan plan;
  std::vector<std::byte> input, answer;
};

// A small graph on the path, in each type that the path takes.
Result<std::vector<KnownAnswer>> KnownAnswers(compiler::DeviceCaps caps, vulkan::FastPath path);

// Runs them. The result is as that of SelfCheck.
Result<bool> GivesKnownAnswers(vulkan::Device& device, vulkan::FastPath path, const vulkan::Seams& seams);

}  // namespace tosavk::backend
