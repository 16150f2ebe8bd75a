// A pass is a function from a program to a better one. compile.cpp gives their order.
#pragma once

#include "compiler/device_caps.h"
#include "compiler/ir/program.h"
#include "tosavk/limits.h"

namespace tosavk::compiler {

class CostModel;

struct PassContext {
  const DeviceCaps& caps;
  const ProgramLimits& limits;
  bool fusion;
  CostModel& costs;
};

using Pass = Result<Program>(Program program, const PassContext& context);

}  // namespace tosavk::compiler
