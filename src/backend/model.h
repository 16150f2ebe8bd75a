// From an artifact to a verified graph.
#pragma once

#include "tosa/graph.h"
#include "tosavk/model.h"

namespace tosavk::backend {

// Reads each byte of the payload once, into a copy that the graph keeps, so a guest that changes the
// payload meanwhile gains nothing.
Result<tosa::Graph> ReadArtifact(const ArtifactRef& artifact, const ProgramLimits& limits);

// The same for a file, under the least target if none is given. `weights` are as in ArtifactRef.
Result<tosa::Graph> ReadValid(const ByteSource& file, const std::optional<TargetWords>& words,
                              const ProgramLimits& limits,
                              std::span<const std::span<const std::byte>> weights = {});

ModelInfo Describe(const tosa::Graph& graph);

}  // namespace tosavk::backend
