// The cost model, for all kernel families. Grouping asks it whether fusing is faster, and then it gives
// each group its config.
#pragma once

#include <map>

#include "compiler/cost/workload.h"

namespace tosavk::compiler {

// The configs that fit the device. Except for a product or attention, the first is a rule of thumb. Empty
// only for attention whose heads are too large for one kernel, and for a product that must split but may not.
std::vector<KernelConfig> Candidates(const Workload& workload, const DeviceCaps& caps);

// The time from the end of the dispatch before, with that of the second stage if the config splits. For a
// class of shapes, a mean over its sizes.
double EstimateCycles(const Workload& workload, const KernelConfig& config, const DeviceCaps& caps);

// The `splits` of a config that has them, else one.
int64_t SplitsOf(const KernelConfig& config);

struct Choice {
  KernelConfig config;
  double cycles;  // Infinite if there is no candidate.
};

// Finds the best candidate, and remembers what makes that quick for the rest of a program.
class CostModel {
 public:
  explicit CostModel(const DeviceCaps& caps) : caps_(caps) {}

  Choice Choose(const Workload& workload);

 private:
  const std::vector<KernelConfig>& Shortlist(const ProductWorkload& workload);

  const DeviceCaps& caps_;
  std::map<std::tuple<FixedContraction, Spread, double, double>, std::vector<KernelConfig>> shortlists_;
};

}  // namespace tosavk::compiler
