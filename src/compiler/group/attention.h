// Attention as one kernel. Where a product feeds only a row group, and that only the left side of
// another product, a subgroup can keep whole rows of the matrix between them in its registers. Any
// mask or form of softmax fits.
#pragma once

#include "compiler/group/fusion.h"

namespace tosavk::compiler {

void MergeAttention(const Program& program, const FusionContext& context, std::vector<Group>& groups);

}  // namespace tosavk::compiler
