#include "compiler/group/rounding.h"

#include <algorithm>
#include <array>

namespace tosavk::compiler {
namespace {

// Whether each element of the result is, up to its sign, one of an operand.
bool Selects(const Node& node) {
  if (const auto* map = node.If<ir::Map>()) return Info(map->op).effect == Effect::kSelects;
  if (const ir::Reduction* reduction = node.reduction()) return Selects(reduction->combiner);
  return !node.product();
}

const Node& BehindViews(const Program& program, NodeId id) {
  return program[program[id].Is<View>() ? program[id].operands[0] : id];
}

bool IsInfinity(const Node& node) {
  if (!node.Is<ir::Literal>() || !IsFloat(node.type)) return false;
  const uint64_t bits = node.As<ir::Literal>().bits;
  return bits == IdentityOf(Combiner::kMax, node.type) || bits == IdentityOf(Combiner::kMin, node.type);
}

// Rounding moves a value across infinity only where evaluation in order overflows, which is no more accurate.
bool Decides(const Program& program, const Node& node) {
  return node.Is<ir::Map>() && Info(node.As<ir::Map>().op).effect == Effect::kDecides &&
         std::ranges::none_of(node.operands, [&](NodeId id) { return IsInfinity(BehindViews(program, id)); });
}

// As in (x + c) - c, which rounds x, and (a + b) - a, which finds the error of a sum.
bool TakesBack(const Program& program, const Node& reader, const Node& sum) {
  const auto adds = [](const Node& node) {
    return node.Applies(ScalarOp::kAdd) || node.Applies(ScalarOp::kSub);
  };
  const auto related = [&](NodeId a, NodeId b) {
    return a == b || (BehindViews(program, a).Is<ir::Literal>() && BehindViews(program, b).Is<ir::Literal>());
  };
  return adds(reader) && adds(sum) &&
         std::ranges::find_first_of(reader.operands, sum.operands, related) != reader.operands.end();
}

struct Use {
  bool needs_rounding = false;
  uint32_t readers = 0;
  // Rounding commutes with selection, so a value's only reader can do it, perhaps for free as it stores.
  bool may_wait = true;
};

std::vector<Use> FindUses(const Program& program, const std::vector<Group>& groups) {
  std::vector<Use> uses(program.nodes.size());
  for (const Group& group : groups) {
    for (const NodeId id : group.outputs) uses[id] = {.needs_rounding = true, .may_wait = false};
  }
  for (size_t id = program.nodes.size(); id-- > 0;) {
    const Node& node = program.nodes[id];
    const bool selects = Selects(node), decides = Decides(program, node) || node.product();
    for (const NodeId operand : node.operands) {
      Use& use = uses[operand];
      const bool is_score = node.Is<ir::Attend>() && operand == node.operands[0];
      use.needs_rounding |= (decides && !is_score) || (selects && uses[id].needs_rounding) ||
                            TakesBack(program, node, program[operand]);

      use.may_wait &= ++use.readers == 1 && selects;
    }
  }
  return uses;
}

bool SumsProducts(const Node& node) {
  return node.product() || (node.reduction() && (node.operands.size() == 2 || node.Is<ir::SerialReduce>()));
}

// Whether no operand could take it past FP16's range, as after ReLU6.
bool IsBounded(const Program& program, const Node& node) {
  using enum ScalarOp;
  const auto is_finite = [&](NodeId id) {
    return BehindViews(program, id).Is<ir::Literal>() && !IsInfinity(BehindViews(program, id));
  };
  if (node.Applies(kClamp)) return is_finite(node.operands[1]) && is_finite(node.operands[2]);
  return std::ranges::any_of(std::array{kSigmoid, kTanh, kErf, kSin, kCos},
                             [&](ScalarOp op) { return node.Applies(op); });
}

void MarkOverflowTests(Program& program, const std::vector<Group>& groups) {
  for (const Group& group : groups) {
    for (const NodeId id : group.nodes) {
      Node& node = program.nodes[id];
      if (!node.rounded || node.type != DType::kFp16) continue;
      const Node* source = &node;
      while (source->Is<View, ir::Pad>()) source = &program[source->operands[0]];
      // A rematerialized value runs in the innermost loops, and only restores a weight that was in range.
      node.tests_overflow = !source->rematerialized && !IsBounded(program, *source);
    }
  }
}

}  // namespace

void MarkRounding(Program& program, const std::vector<Group>& groups) {
  const std::vector<Use> uses = FindUses(program, groups);
  std::vector<bool> exact(program.nodes.size());  // Its type holds it.
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    Node& node = program.nodes[id];
    const bool widens_byte =
        node.Applies(ScalarOp::kToFloat) && StorageBits(program[node.operands[0]].type) <= 8;
    exact[id] = !IsNarrowFloat(node.type) || widens_byte ||
                (Selects(node) && std::ranges::all_of(node.operands, [&](NodeId x) { return exact[x]; }));
    if (program.overflow_fails && node.Applies(ScalarOp::kToFloat) && node.type == DType::kFp16 &&
        SumsProducts(program[node.operands[0]]))
      node.rounded = false;
    node.rounded = !exact[id] && (node.rounded || (uses[id].needs_rounding && !uses[id].may_wait));
    if (node.rounded) exact[id] = true;
  }
  if (program.overflow_fails) MarkOverflowTests(program, groups);
}

}  // namespace tosavk::compiler
