// Names each large stored constant by what it is made from and how, so that programs can share it.
#pragma once

#include <functional>
#include <map>

#include "base/constant_cache.h"
#include "compiler/ir/group.h"

namespace tosavk::compiler {

// Whether the caller has a weight on the device already. If so, it must keep it for this plan.
using WeightLookup = std::function<bool(const Digest& key)>;

using SharedWeights = std::map<NodeId, Buffer::Weight>;

// Drops the groups that would only make weights that are held, or that another group makes too. `cache` may
// be null.
SharedWeights ShareWeights(const Program& program, const WeightLookup& holds, ConstantCache* cache,
                           std::vector<Group>& groups);

}  // namespace tosavk::compiler
