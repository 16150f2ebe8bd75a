// Tuning a program on a real device.
#pragma once

#include "backend/loader.h"

namespace tosavk::backend {

// As Backend::TuneProgram.
Result<TuneReport> Tune(vulkan::Device& device, Loader& loader, MemoryBudget& budget,
                        const ArtifactRef& artifact, std::span<const std::span<const std::byte>> inputs,
                        const TuneOptions& options);

}  // namespace tosavk::backend
