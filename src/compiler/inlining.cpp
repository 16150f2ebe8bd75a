#include "compiler/inlining.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace tosavk::compiler {
namespace {

// An inline expression, with all that is inline beneath it.
struct Tree {
  uint32_t nodes = 0, tensors = 0;
  uint64_t bytes = 0;   // Of those tensors.
  int64_t largest = 0;  // The element count of the largest.
};

bool Widens(const Program& program, const Node& map) {
  const Node* only = nullptr;
  for (const NodeId operand : map.operands) {
    if (program[operand].IsStatic() || &program[operand] == only) continue;
    if (only) return false;
    only = &program[operand];
  }
  return only && StorageBits(only->type) < StorageBits(map.type);
}

bool WantsInline(const Program& program, const Node& node, const Tree& tree, bool fuse) {
  // The caps keep a long chain from being repeated in every kernel along it. One that has grown
  // larger than its source is stored only as a last resort.
  const bool grew = node.count > tree.largest;
  if (tree.nodes > (grew ? 24U : 10U) || tree.tensors > 4) return false;
  switch (node.kind) {
    case Kind::kLiteral:
    case Kind::kIota:
    case Kind::kView:
    case Kind::kPad: return true;
    case Kind::kMap:
      if (node.IsStatic())
        return tree.nodes <= 10 && (node.count == 1 ? tree.tensors == 0 : fuse && node.Bytes() > tree.bytes);
      return fuse && Widens(program, node);
    default: return false;
  }
}

int64_t Fetches(const Program& program, const Node& reader, size_t operand) {
  const int64_t count = program[reader.operands[operand]].count;
  const Contraction& c = reader.contraction;
  switch (reader.kind) {
    case Kind::kContract:
      return SaturatingMul(count, operand == 0 ? CeilDiv<int64_t>(c.n, reader.tiling.n)
                                               : CeilDiv<int64_t>(c.m, reader.tiling.m));
    case Kind::kGather:
    case Kind::kView: return reader.count;
    default: return count;
  }
}

void Collect(const Program& program, const std::vector<bool>& is_inline, Read read,
             std::vector<Read>& reads) {
  if (!is_inline[read.value]) return reads.push_back(read);
  const Node& node = program[read.value];
  if (node.kind == Kind::kView) {
    read.aligned &= !read.view;
    read.view = &node.view;
  } else if (node.kind != Kind::kMap) {
    read.aligned = false;
  }
  for (const NodeId operand : node.operands) {
    read.value = operand;
    Collect(program, is_inline, read, reads);
  }
}

}  // namespace

std::vector<bool> ChooseInline(const Program& program, bool fuse) {
  std::vector<bool> is_inline(program.nodes.size());
  std::vector<Tree> trees(program.nodes.size());
  const auto stored = [&](NodeId id) { return Tree{0, 1, program[id].Bytes(), program[id].count}; };
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program[id];
    Tree tree;
    for (const NodeId operand : node.operands) {
      const Tree& part = trees[operand];
      tree = {tree.nodes + part.nodes, tree.tensors + part.tensors, SaturatingAdd(tree.bytes, part.bytes),
              std::max(tree.largest, part.largest)};
    }
    // Literals and their broadcasts cost nothing.
    const bool free =
        node.kind == Kind::kLiteral || (node.kind == Kind::kView && tree.nodes + tree.tensors == 0);
    tree.nodes += free ? 0 : 1;
    is_inline[id] = WantsInline(program, node, tree, fuse);
    trees[id] = is_inline[id] ? tree : stored(id);
    if (is_inline[id] || tree.tensors < kMaxTensors) continue;
    for (const NodeId operand : node.operands) {
      if (trees[operand].tensors > 1) is_inline[operand] = false;
    }
  }
  return is_inline;
}

std::vector<Read> ReadsOf(const Program& program, const std::vector<bool>& is_inline, NodeId reader) {
  const Node& node = program[reader];
  const bool aligned = node.kind == Kind::kMap || node.kind == Kind::kCopy || node.kind == Kind::kStore ||
                       node.kind == Kind::kReduce;
  std::vector<Read> reads;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const bool looks_up = node.kind == Kind::kGather && i == 1 && node.domain.inner == 1;
    Collect(program, is_inline, {node.operands[i], aligned || looks_up, nullptr, Fetches(program, node, i)},
            reads);
  }
  return reads;
}

}  // namespace tosavk::compiler
