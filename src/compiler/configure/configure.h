// Gives each group its config, and carries out those that split a sum or pack a weight.
#pragma once

#include "compiler/compile.h"
#include "compiler/group/fusion.h"
#include "compiler/pass.h"

namespace tosavk::compiler {

// Says whether any config splits or packs.
bool Configure(const Program& program, const FusionContext& context, const DeviceCaps& caps,
               const ConfigChooser& choose, std::vector<Group>& groups);

// Each product gets its tiling for good, and its operands as that wants them. Each sum that its group's
// config splits becomes two nodes. The second is free to fuse with what follows, so the result must be
// grouped anew.
Result<Program> CarryOut(Program program, const std::vector<Group>& groups, const PassContext& context);

}  // namespace tosavk::compiler
