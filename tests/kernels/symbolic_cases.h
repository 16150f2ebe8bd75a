// Graphs with dynamic dimensions, which between them have every family of operators and every kernel.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tosa/builder.h"

namespace tosavk::zoo {

// A builder that knows a case's element type and its dimensions, which may be symbolic or fixed.
struct CaseBuilder : tosa::Builder {
  using Builder::Builder;

  tosa::ValueId In(tosa::Shape shape) { return Input(type, std::move(shape)); }
  tosa::ValueId Weight(tosa::Shape shape) { return Random(type, std::move(shape), -0.2, 0.2); }

  DType type = DType::kFp32;
  Size n, m, k;
};

struct SymbolicCase {
  // With sizes of a new ShapeEnv if `is_symbolic`. Throws unless it is valid.
  tosa::Graph Graph(DType type, const std::vector<int64_t>& sizes, bool is_symbolic) const;
  // Sizes of the class: its greatest, its least, and then seeded ones. Those are primes, or lie at the ends
  // of the class or of a vector or a tile.
  std::vector<std::vector<int64_t>> Shapes(size_t count) const;

  std::string name;
  // Of n, m and k: the greatest size of each one's class.
  std::vector<int64_t> dimensions;
  // Gives the outputs. It must add the same values for any sizes, since those seed its weights.
  std::function<tosa::Builder::Values(CaseBuilder&)> build;
  std::vector<DType> types = {DType::kFp32, DType::kFp16};
  // Than with fixed sizes: a kernel takes fewer tensors, what follows from sizes is computed in each run, and
  // a sum is split as its class's longest needs.
  size_t more_dispatches = 0;
  bool is_contrived = false;  // Its class may need several plans.
};

const std::vector<SymbolicCase>& SymbolicCases();
SymbolicCase RandomChain(uint32_t seed);

}  // namespace tosavk::zoo
