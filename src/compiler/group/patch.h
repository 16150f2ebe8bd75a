// Which rows of a matrix-vector product must lie with one invocation, for it to finish a group's outputs.
#pragma once

#include <optional>

#include "compiler/ir/group.h"

namespace tosavk::compiler {

// None if some output needs rows of several patches, or no row at all.
std::optional<Patch> FindPatch(const Program& program, const Group& group);

}  // namespace tosavk::compiler
