// What the stages must agree on about an Attend.
#pragma once

#include <optional>

#include "compiler/ir/program.h"

namespace tosavk::compiler {

// An Attend may have two limits for each band of so many queries, as int32 [batch, bands]: its mask leaves
// the keys below the first alone, and hides those from the second on.
inline constexpr int64_t kQueriesInBand = 16;
inline bool HasLimits(const Node& attend) { return attend.operands.size() >= 4; }

// Its last operand may be sinks, fp32 [batch, m]: for each query, the score of one more key whose value is
// zero.
inline bool HasSinks(const Node& attend) { return attend.operands.size() % 2 == 1; }

// A split Attend gives fp32 [batch, splits, m, kStatistics + n]. A row starts with the greatest score of its
// split and the sum of its weights, by which the rest has yet to be divided.
inline constexpr int64_t kStatistics = 8;

// The most maps that may lie between Scores and an Attend.
inline constexpr int kMostScoreMaps = 10;

// Its batch, m, n and result are those of what the node gives.
Contraction ResultOf(const ir::Attend& attend);

// The last step of some scores, if it adds a bias to them or selects between them and -inf.
struct Mask {
  NodeId applied;  // That step.
  NodeId scores, mask;
  bool hides = false;  // The value of a boolean mask that gives -inf.
};
std::optional<Mask> MaskOf(const Program& program, NodeId scores);

}  // namespace tosavk::compiler
