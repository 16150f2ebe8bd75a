// Decides which values are stored and which are computed where they are used, and so which nodes
// share a kernel.
#pragma once

#include "compiler/cost/model.h"
#include "tosavk/limits.h"

namespace tosavk::compiler {

struct FusionContext {
  CostModel& costs;
  const ProgramLimits& limits;
  bool fusion;         // Else only views and work on literals are shared.
  size_t max_tensors;  // Fusion gives no kernel more.
  bool may_split;      // Whether the configs that follow may still split a sum.

  // With the group's best config.
  double Cycles(const Program& program, const Group& group) const {
    return costs.Choose(WorkloadOf(program, group, may_split)).cycles;
  }
};

// In an order in which they can run.
Result<std::vector<Group>> FormGroups(const Program& program, const FusionContext& context);

}  // namespace tosavk::compiler
