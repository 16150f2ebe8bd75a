// All that the last two stages need to run again for other sizes.
#pragma once

#include "compiler/emit/commands.h"
#include "compiler/place/lifetimes.h"

namespace tosavk::compiler {

struct SymbolicPlan {
  // `plan` has its buffers and its kernels. Keeps of the rest only what a run uses.
  SymbolicPlan(std::shared_ptr<const ShapeEnv> shape_env, const DeviceCaps& device, const Options& given,
               const Plan& plan, std::vector<Tensor> all_tensors, std::vector<Range> placed,
               std::vector<Command> all_commands);

  std::shared_ptr<const ShapeEnv> env;  // Owns the expressions of the sizes.
  DeviceCaps caps;
  Options options;
  Plan start;
  std::vector<Tensor> tensors;
  std::vector<Range> ranges;
  std::vector<Command> commands;
};

}  // namespace tosavk::compiler
