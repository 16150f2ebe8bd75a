// From an artifact to a verified graph.
#pragma once

#include "tosa/graph.h"
#include "tosavk/model.h"

namespace tosavk::backend {

// Reads each byte of the payload once, into a copy that the graph keeps, so a guest that changes the
// payload meanwhile gains nothing.
Result<tosa::Graph> ReadArtifact(const ArtifactRef& artifact, const ProgramLimits& limits);

ModelInfo Describe(const tosa::Graph& graph);

}  // namespace tosavk::backend
