// Outputs against what --expect gives.
#pragma once

#include <optional>
#include <span>

#include "cli/failure.h"
#include "tosavk/session.h"

namespace tosavk::cli {

struct Comparison {
  std::string name;
  double rtol = 0, atol = 0;
  size_t count = 0, mismatches = 0;
  double max_error = 0, relative_l2 = 0;  // Over the elements that are finite on both sides.
  std::string first_mismatch;
};

// What a whole network may drift by in each type, not what one operator may.
double DefaultRtol(DType dtype);

// An element matches if |actual - expected| <= atol + rtol |expected|. NaN matches only NaN, and an
// infinity only itself.
Comparison Compare(const HostTensor& output, std::span<const double> expected, double rtol,
                   std::optional<double> atol);

// Fails with a line for each output that differs.
Outcome<> RequireMatches(std::span<const Comparison> comparisons);

}  // namespace tosavk::cli
