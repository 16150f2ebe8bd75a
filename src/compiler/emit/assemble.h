// Turns commands into the blocks of a plan, for the sizes of one run.
#pragma once

#include <span>

#include "compiler/emit/commands.h"

namespace tosavk::compiler {

// Cuts long dispatches, and derives the barriers. `plan` has its buffers, and `ranges` says where each tensor
// lies in them.
Result<> Assemble(std::span<const Command> commands, const std::vector<Range>& ranges,
                  const SizeValues& values, const DeviceCaps& caps, const Options& options, Plan& plan);

}  // namespace tosavk::compiler
