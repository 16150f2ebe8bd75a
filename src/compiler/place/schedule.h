// Orders groups into dependency levels, whose members need no barrier between them.
#pragma once

#include "compiler/ir/group.h"

namespace tosavk::compiler {

// A stored value's node id, or the number of nodes plus a mutable buffer's id.
using TensorId = uint32_t;

TensorId TensorOf(const Program& program, NodeId id);
TensorId TensorOfBuffer(const Program& program, MutableBufferId buffer);

struct Step {
  Group group;
  Phase phase;
  uint32_t level = 0;  // Rises through the load, reset and run phases. A loop marker has its own.
  std::vector<TensorId> reads, writes;
};

// By level.
std::vector<Step> Schedule(const Program& program, std::vector<Group> groups);

}  // namespace tosavk::compiler
