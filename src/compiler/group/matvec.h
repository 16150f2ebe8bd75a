// A product with one vector is over in a few microseconds, so each dispatch around it costs as much again.
#pragma once

#include "compiler/group/fusion.h"

namespace tosavk::compiler {

// Makes each row group whose only reduction passes IsMatVec a kMatVec. That takes in the groups that make
// its vector, as a norm does, and those that read its results, as a gate or a store into a cache does.
void FormMatVecs(const Program& program, const FusionContext& context, std::vector<Group>& groups);

}  // namespace tosavk::compiler
