// A graph as the format carries it: a TOSA file, its symbols, and its weights.
#pragma once

#include "artifact/format.h"
#include "base/result.h"
#include "tosa/weights.h"

namespace tosavk::artifact {

// What the expressions of one graph may come to, until it is compiled.
inline constexpr size_t kMaxAtoms = 2048, kMaxTerms = 1 << 18;
inline constexpr std::chrono::seconds kMaxExpressionTime{60};
// The memory of a term, with its share of the tables.
inline constexpr uint64_t kTermBytes = 128;

struct Packed {
  std::vector<std::byte> file, symbols;  // No symbols unless the graph has a ShapeEnv.
  tosa::Weights weights;
};

// The weights are the constants that `cache` holds, if there is one. Values need distinct names.
Packed Pack(tosa::Graph graph, const ConstantCache* cache);

// All three may be hostile, and must stay as they are while the graph lives. It must then be verified. With
// symbols it gets a ShapeEnv with the limits above, so it may be used only inside `WithinLimits`.
// `nanoseconds`, unless it is zero, shortens the time.
Result<tosa::Graph> Unpack(std::span<const std::byte> file, std::span<const std::byte> symbols,
                           const tosa::Weights& weights, const ProgramLimits& limits, uint64_t nanoseconds);

Error ErrorOf(ShapeEnv::OverLimit limit);

template <typename F>
std::invoke_result_t<F> WithinLimits(const F& call) {
  try {
    return call();
  } catch (const ShapeEnv::OverLimit& limit) {
    return std::unexpected(ErrorOf(limit));
  }
}

}  // namespace tosavk::artifact
