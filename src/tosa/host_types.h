// TOSA's integers have no sign and at most 48 bits, so a file marks the inputs and outputs that hold unsigned
// ones, or 64-bit ones as a last axis of two int32, the low word first. A mark is an IDENTITY beside the
// tensor, whose location names the type. Other tools see only the IDENTITY.
#pragma once

#include <span>
#include <vector>

#include "tosa/graph.h"
#include "tosavk/error.h"

namespace tosavk::tosa {

inline bool Is64Bit(DType type) { return type == DType::kInt64 || type == DType::kUint64; }

// The TOSA type that holds the values of `type`, or its bits if it is unsigned.
DType StoredType(DType type);

// Each list follows the graph's inputs or outputs.
struct HostTypes {
  std::vector<DType> inputs, outputs;
};

// Marks those of the types that TOSA lacks. Names stay as they are.
void MarkHostTypes(Graph& graph, const HostTypes& types);

// Where there is no mark, the tensor's own type. The graph must be valid.
Result<HostTypes> ReadHostTypes(const Graph& graph);

}  // namespace tosavk::tosa
