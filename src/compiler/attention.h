// Attention as one kernel. Where a product feeds only a row group, and that only the left side of
// another product, a subgroup can keep whole rows of the matrix between them in its registers. Any
// mask or form of softmax fits, and no sum is reordered.
#pragma once

#include <optional>

#include "compiler/fusion.h"

namespace tosavk::compiler {

// Sizes are padded to the matrix units.
struct AttentionLayout {
  uint32_t invocations;
  uint32_t rows;                       // Queries in a workgroup.
  uint32_t keys;                       // All of them.
  uint32_t chunk;                      // Keys or values in shared memory at a time.
  uint32_t depth, width;               // Of a key, and of a value.
  uint32_t parts;                      // Invocations that share a row of scores.
  uint32_t chunk_packs, shared_packs;  // Of 16 bytes.
};

// Nothing if the two products are not on fp16 matrix units, or a row of scores is too long.
std::optional<AttentionLayout> LayOutAttention(const Node& scores, const Node& context,
                                               const DeviceCaps& caps);

std::vector<Group> MergeAttention(const Program& program, std::vector<Group> groups, const DeviceCaps& caps);

}  // namespace tosavk::compiler
