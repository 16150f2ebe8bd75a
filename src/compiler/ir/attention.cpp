#include "compiler/ir/attention.h"

#include <algorithm>

namespace tosavk::compiler {
namespace {

bool IsFromScores(const Program& program, NodeId id, int depth = 0) {
  const Node& node = program[id];
  return node.Is<ir::Scores>() ||
         (node.Is<ir::Map>() && depth < kMostScoreMaps &&
          std::ranges::any_of(node.operands, [&](NodeId x) { return IsFromScores(program, x, depth + 1); }));
}

bool IsMinusInfinity(const Program& program, NodeId id) {
  const Node& node = program[program[id].Is<View>() ? program[id].operands[0] : id];
  return node.Is<ir::Literal>() && node.As<ir::Literal>().bits == IdentityOf(Combiner::kMax, node.type);
}

}  // namespace

Contraction ResultOf(const ir::Attend& attend) {
  const Contraction& c = attend.shape;
  if (c.splits == 1) return c;
  return {.batch = c.batch * c.splits, .m = c.m, .n = kStatistics + c.n, .result = DType::kFp32};
}

std::optional<Mask> MaskOf(const Program& program, NodeId scores) {
  while (program[scores].Applies(ScalarOp::kToFloat)) scores = program[scores].operands[0];
  const Node& node = program[scores];
  const std::vector<NodeId>& in = node.operands;
  for (const size_t side : {0, 1}) {
    if (node.Applies(ScalarOp::kAdd) && !IsFromScores(program, in[side]))
      return Mask{scores, in[1 - side], in[side]};
    if (node.Applies(ScalarOp::kSelect) && IsMinusInfinity(program, in[1 + side]) &&
        !IsFromScores(program, in[0]))
      return Mask{scores, in[2 - side], in[0], side == 0};
  }
  return std::nullopt;
}

}  // namespace tosavk::compiler
