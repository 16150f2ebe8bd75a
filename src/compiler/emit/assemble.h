// Turns scheduled steps into the kernels and blocks of a plan.
#pragma once

#include "compiler/compile.h"
#include "compiler/place/schedule.h"

namespace tosavk::compiler {

// `plan` already has its buffers, and `ranges` says where each tensor lies in them.
Result<> Assemble(const Program& program, const std::vector<Step>& steps, const std::vector<Range>& ranges,
                  const DeviceCaps& caps, const Options& options, Plan& plan);

}  // namespace tosavk::compiler
