// What the blocks of a file come to once each is read for every operator that runs it. Private to this layer.
#pragma once

#include "tosa/file.h"

namespace tosavk::tosa {

// Looks at each block only once, so a refusal does not wait for the reading. Fails if a block runs itself or
// lies deeper than `max_nesting`.
Result<Cost> NestedCost(const FileGraph& file, uint64_t max_nesting);

}  // namespace tosavk::tosa
