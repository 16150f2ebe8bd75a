// How far a result is from the expected one: for `--expect`, the checks of exported models, and the tuner.
#pragma once

#include <cmath>
#include <cstddef>
#include <optional>

#include "tosavk/port.h"

namespace tosavk::tosa {

// A small value may be what is left of a large sum, and carry its rounding. So its error is judged against
// the typical size of the expected values: their root mean square, unless huge ones, such as masked logits,
// raise that so far that it would hide errors in the others.
struct Tolerance {
  // An element matches if |actual - expected| <= atol + rtol |expected|. NaN matches only NaN, and an
  // infinity only itself. By default `atol` is `rtol` times the typical size.
  double rtol = 0;
  std::optional<double> atol;

  // A relative error is relative to the expected value, or to the typical size where that is larger.
  double single = INFINITY;  // The bound on any one of them.
  size_t flips = 0;          // So many of the largest are left out of their root mean square.
  double slack = 0;          // An absolute error that does not count towards them.
  double zero_point = 0;     // What the sizes of quantized values count from.
  double size_of_zeros = 0;  // The typical size if all expected values are zero.

  // Whether a float type's largest number equals any larger finite one, as it does for a mask of -1e9.
  bool saturates = false;
};

// Positions are flat indices. Errors are over the elements that are finite on both sides.
struct Difference {
  size_t count = 0;
  double atol = 0;
  size_t mismatches = 0, first_mismatch = 0;
  size_t not_finite = 0, first_not_finite = 0;  // The mismatches with a NaN or an infinity.

  double max_error = 0;
  size_t max_error_at = 0;
  double relative_l2 = 0;  // The norm of the errors over that of the expected values.

  double rms_relative = 0, max_relative = 0;
  size_t max_relative_at = 0, over_single = 0;
};

// The arrays have one shape, and any types. Integers are compared in all their bits.
Difference Compare(const ArrayView& actual, const ArrayView& expected, const Tolerance& tolerance);

}  // namespace tosavk::tosa
