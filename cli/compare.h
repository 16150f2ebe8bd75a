// Outputs against what --expect gives.
#pragma once

#include <optional>
#include <span>

#include "cli/failure.h"
#include "tosa/compare.h"
#include "tosavk/session.h"

namespace tosavk::cli {

struct Comparison {
  std::string name;
  double rtol = 0;
  tosa::Difference difference;
  std::string first_mismatch;
};

// What a whole network may drift by in each type, not what one operator may.
double DefaultRtol(DType dtype);

Comparison Compare(const HostTensor& output, const HostTensor& expected, double rtol,
                   std::optional<double> atol);

// Fails with a line for each output that differs.
Outcome<> RequireMatches(std::span<const Comparison> comparisons);

}  // namespace tosavk::cli
