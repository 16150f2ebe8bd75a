#include "tosa/nesting.h"

#include <algorithm>
#include <utility>

#include "tosa/check.h"

namespace tosavk::tosa {
namespace {

// A block with all that is nested in it.
struct Tree {
  bool entered = false, done = false;
  uint64_t height = 0;
  Cost cost;
};

Result<> Measure(const FileGraph& file, size_t index, uint64_t depth, uint64_t max_depth,
                 std::vector<Tree>& trees) {
  const FileBlock& block = file.blocks[index];
  Tree& tree = trees[index];
  if (tree.entered && !tree.done) {
    return Fail(ErrorCode::kInvalidArgument, "block {} runs itself", Quote(Text(block.table->name())));
  }
  if (depth + tree.height > max_depth) {
    return Fail(ErrorCode::kResourceLimit, "blocks are nested more than {} deep, the limit, at {}{}",
                max_depth, Quote(Text(block.table->name())),
                std::cmp_less(max_depth, kMaxNesting.none) ? " (max_nesting)" : "");
  }
  if (std::exchange(tree.entered, true)) return {};
  tree.cost = block.cost;
  for (const std::string_view name : block.runs) {
    const auto inner = file.subgraphs.find(name);
    if (inner == file.subgraphs.end()) continue;  // The reader will name the operator.
    TRY(Measure(file, inner->second, depth + 1, max_depth, trees));
    tree.height = std::max(tree.height, trees[inner->second].height + 1);
    tree.cost += trees[inner->second].cost;
  }
  tree.done = true;
  return {};
}

}  // namespace

Result<Cost> NestedCost(const FileGraph& file, uint64_t max_nesting) {
  std::vector<Tree> trees(file.blocks.size());
  TRY(Measure(file, file.entry, 0, std::min<uint64_t>(max_nesting, kMaxNesting.none), trees));
  return trees[file.entry].cost;
}

}  // namespace tosavk::tosa
