// Configs that were found by timing, as a table that `Compile` follows.
#pragma once

#include <map>

#include "compiler/compile.h"

namespace tosavk::compiler {

// From the digest of a workload to a config, as `Print` gives it.
using Choices = std::map<uint64_t, std::string>;

// The same for like workloads of any model. It owes nothing to the costs, so a choice outlives their refit.
uint64_t DigestOf(const Workload& workload);

// For `Options::choose`. Keeps the reference. A choice counts only if it is one of the workload's candidates,
// so no table can make a plan wrong.
ConfigChooser Follow(const Choices& choices);

}  // namespace tosavk::compiler
