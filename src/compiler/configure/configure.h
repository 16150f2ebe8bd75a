// Gives each group its config, and carries out those that split a sum.
#pragma once

#include "compiler/compile.h"
#include "compiler/group/fusion.h"

namespace tosavk::compiler {

// Says whether any config splits.
bool Configure(const Program& program, const FusionContext& context, const DeviceCaps& caps,
               const ConfigChooser& choose, std::vector<Group>& groups);

// Each sum that its group's config splits becomes two nodes. The second is free to fuse with what follows,
// so the result must be grouped anew.
Result<Program> SplitSums(Program program, const std::vector<Group>& groups, const FusionContext& context);

}  // namespace tosavk::compiler
