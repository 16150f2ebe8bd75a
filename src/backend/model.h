// From an artifact to a verified graph.
#pragma once

#include "base/constant_cache.h"
#include "tosa/graph.h"
#include "tosavk/model.h"

namespace tosavk::backend {

// Its size and its format.
Result<> CheckArtifact(const ArtifactRef& artifact, const ProgramLimits& limits);

// Reads each byte of the payload once, into a copy that the graph keeps, so a guest that changes the
// payload meanwhile gains nothing.
Result<tosa::Graph> ReadArtifact(const ArtifactRef& artifact, const ProgramLimits& limits);

// The same for a file, under the least target if none is given. `weights` are as in ArtifactRef.
Result<tosa::Graph> ReadValid(const ByteSource& file, const std::optional<TargetWords>& words,
                              const ProgramLimits& limits,
                              std::span<const std::span<const std::byte>> weights = {});

// Those of the model that an artifact of this process comes from. Otherwise null.
ConstantCache* ConstantsOf(const ArtifactRef& artifact);

// Symbolic sizes are given as for the shapes at hand.
ModelInfo Describe(const tosa::Graph& graph);
TensorInfo DescribeTensor(std::string name, DType type, std::vector<int64_t> shape);

}  // namespace tosavk::backend
