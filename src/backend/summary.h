// A plan as the public interface shows it.
#pragma once

#include "compiler/plan.h"
#include "tosavk/plan.h"

namespace tosavk::backend {

// Leaves `ir` to the caller.
PlanSummary Summarize(const compiler::Plan& plan, PlanDetail detail);

}  // namespace tosavk::backend
