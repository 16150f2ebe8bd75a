// A plan as the public interface shows it.
#pragma once

#include "base/shape_env.h"
#include "compiler/plan.h"
#include "tosavk/plan.h"

namespace tosavk::backend {

// Only the counts of bytes and of recorded dispatches, which take next to no time.
PlanSummary SummarizeTotals(const compiler::Plan& plan);
// Adds the dispatches and the kernels.
void SummarizeSchedule(const compiler::Plan& plan, PlanDetail detail, PlanSummary& summary);
// Computes with its sizes, so no other thread may be using `env`.
void SummarizeClass(ShapeEnv& env, std::vector<DimensionSummary>& dimensions,
                    std::vector<GuardSummary>& guards);

}  // namespace tosavk::backend
