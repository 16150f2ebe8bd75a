// A plan as the public interface shows it.
#pragma once

#include "compiler/plan.h"
#include "tosa/graph.h"
#include "tosavk/plan.h"

namespace tosavk::backend {

// Only the counts of bytes and of recorded dispatches, which take next to no time.
PlanSummary SummarizeTotals(const compiler::Plan& plan);
// Adds the dispatches and the kernels.
void SummarizeSchedule(const compiler::Plan& plan, PlanDetail detail, PlanSummary& summary);
// Adds the dimensions and the guards, if the graph of the plan has symbolic sizes.
void SummarizeClass(const tosa::Graph& graph, PlanSummary& summary);

}  // namespace tosavk::backend
