#include "compiler/group/inlining.h"

#include <algorithm>
#include <set>

namespace tosavk::compiler {
namespace {

// These keep a long chain from being repeated in every kernel along it. One that has grown larger than its
// source is stored only as a last resort.
constexpr uint32_t kMostNodes = 10, kMostNodesOnceGrown = 24, kMostTensors = 4;
// The operands of attention must all find arguments.
constexpr size_t kMostTensorsInAttention = 2;

// An inline expression, with all that is inline beneath it.
struct Tree {
  uint32_t nodes = 0;
  std::set<NodeId> tensors;
  int64_t largest = 0;  // The element count of the largest of them.
  bool is_rematerialized = false;
  bool is_score = false;
  bool is_uniform = false;  // An integer that follows from literals, sizes and a loop's iteration.
};

// Reading its operand moves fewer bytes than reading its result would.
bool WidensOneTensor(const Program& program, const Node& map) {
  const Node* only = nullptr;
  for (const NodeId operand : map.operands) {
    if (program[operand].IsStatic() || &program[operand] == only) continue;
    if (only) return false;
    only = &program[operand];
  }
  return only && StorageBits(only->type) < StorageBits(map.type);
}

bool IsUniform(const Node& node, const std::vector<Tree>& trees) {
  const auto is_uniform = [&](NodeId operand) { return trees[operand].is_uniform; };
  return node.Is<ir::Literal, ir::Iteration, ir::SymbolicSize, ir::View, ir::Map>() && !IsFloat(node.type) &&
         std::ranges::all_of(node.operands, is_uniform);
}

bool WantsInline(const Program& program, const Node& node, const Tree& tree, const std::vector<Tree>& trees,
                 bool fuse) {
  if (tree.is_rematerialized || node.varies) return true;
  const uint32_t most = node.count.Typical() > tree.largest ? kMostNodesOnceGrown : kMostNodes;
  if (tree.nodes > most || tree.tensors.size() > kMostTensors) return false;
  if (node.Is<ir::Map>())
    return fuse && ((tree.tensors.empty() && !node.IsStatic()) || WidensOneTensor(program, node));
  // An iteration's own slice costs no more to read than a view.
  if (node.Is<ir::Gather>())
    return fuse && trees[node.operands[1]].is_uniform && !program[node.operands[1]].IsStatic();
  return node.Is<ir::Literal, ir::Iota, ir::Iteration, ir::SymbolicSize, ir::View, ir::Pad>();
}

void Collect(const Program& program, const std::vector<bool>& is_inline, Read read,
             std::vector<Read>& reads) {
  if (!is_inline[read.value]) return reads.push_back(read);
  const Node& node = program[read.value];
  if (node.Is<View>()) {
    read.aligned &= !read.view;
    read.view = &node.As<View>();
  } else if (!node.Is<ir::Map>()) {
    read.aligned = false;
  }
  for (const NodeId operand : node.operands) {
    read.value = operand;
    Collect(program, is_inline, read, reads);
  }
}

}  // namespace

std::vector<bool> ChooseInline(const Program& program, bool fuse, size_t max_tensors) {
  std::vector<bool> is_inline(program.nodes.size());
  std::vector<Tree> trees(program.nodes.size());  // Of inline nodes.
  const auto store_larger_than = [&](size_t tensors, const Node& reader) {
    for (NodeId operand : reader.operands) {
      if (trees[operand].tensors.size() <= tensors) continue;
      while (program[operand].varies) operand = program[operand].operands[0];
      is_inline[operand] = false;
      trees[operand] = {};
    }
  };
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program[id];
    const auto is_score = [&](NodeId operand) { return trees[operand].is_score; };
    if (node.Is<ir::Scores>() || std::ranges::any_of(node.operands, is_score)) {
      store_larger_than(kMostTensorsInAttention, node);
      is_inline[id] = trees[id].is_score = !node.Is<ir::Attend>();
      continue;
    }
    Tree tree;
    for (const NodeId operand : node.operands) {
      const Tree& part = trees[operand];
      tree.nodes += part.nodes;
      tree.tensors.insert(part.tensors.begin(), part.tensors.end());
      if (!is_inline[operand]) tree.tensors.insert(operand);
      tree.largest =
          std::max(tree.largest, is_inline[operand] ? part.largest : program[operand].count.Typical());
    }
    // Literals and their broadcasts cost nothing.
    const bool free =
        node.Is<ir::Literal, ir::SymbolicSize, ir::View>() && tree.nodes == 0 && tree.tensors.empty();
    tree.nodes += free ? 0 : 1;
    // The weights stage has bounded a rematerialized value, and a view of one is no less of a weight.
    tree.is_rematerialized =
        node.rematerialized || (node.Is<ir::View, ir::Pad>() && trees[node.operands[0]].is_rematerialized);
    tree.is_uniform = IsUniform(node, trees);
    is_inline[id] = WantsInline(program, node, tree, trees, fuse);
    if (is_inline[id]) {
      trees[id] = std::move(tree);
    } else if (tree.tensors.size() >= max_tensors) {
      store_larger_than(1, node);
    }
  }
  return is_inline;
}

std::vector<Read> ReadsOf(const Program& program, const std::vector<bool>& is_inline, NodeId reader) {
  const Node& node = program[reader];
  const bool aligned = node.Is<ir::Map, ir::Copy, ir::Store, ir::Check, ir::Reduce>();
  std::vector<Read> reads;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const bool looks_up = node.Is<ir::Gather>() && i == 1 && Same(node.As<ir::Gather>().domain.inner, 1);
    const bool picks_rows = node.Is<ir::Store>() && i == 1;
    Collect(program, is_inline, {node.operands[i], (aligned && !picks_rows) || looks_up, nullptr}, reads);
  }
  return reads;
}

}  // namespace tosavk::compiler
