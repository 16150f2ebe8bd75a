#include "cli/compare.h"

#include <algorithm>
#include <cmath>

#include "base/typical_size.h"
#include "cli/arrays.h"

namespace tosavk::cli {
namespace {

double FiniteNorm(std::span<const double> numbers) {
  double squares = 0;
  for (const double number : numbers) squares += std::isfinite(number) ? number * number : 0;
  return std::sqrt(squares);
}

std::string FormatIndex(size_t flat, const std::vector<int64_t>& shape) {
  std::string index;
  for (size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) {
    index = Format("{}{}{}", flat % shape[axis], index.empty() ? "" : ",", index);
  }
  return Format("[{}]", index);
}

}  // namespace

double DefaultRtol(DType dtype) {
  switch (dtype) {
    case DType::kFp32: return 1e-4;
    case DType::kFp16: return 1e-2;
    case DType::kBf16: return 5e-2;
    case DType::kFp8E4M3: return 0.125;
    case DType::kFp8E5M2: return 0.25;
    default: return 0;
  }
}

Comparison Compare(const HostTensor& output, std::span<const double> expected, double rtol,
                   std::optional<double> atol) {
  const std::vector<double> actual = Numbers(output, expected.size());
  Comparison result{.name = output.name, .rtol = rtol, .count = actual.size()};
  // A result near zero is a difference of larger terms, and carries their rounding.
  result.atol = atol ? *atol : rtol * TypicalSize(expected);
  double squares = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double error = std::abs(actual[i] - expected[i]);
    if (std::isfinite(error)) {
      squares += error * error;
      result.max_error = std::max(result.max_error, error);
      if (error <= result.atol + result.rtol * std::abs(expected[i])) continue;
    } else if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) {
      continue;
    }
    if (result.mismatches++ != 0) continue;
    result.first_mismatch =
        Format("{} is {:.10g}, not {:.10g}", FormatIndex(i, output.shape), actual[i], expected[i]);
  }
  result.relative_l2 = squares == 0 ? 0 : std::sqrt(squares) / FiniteNorm(expected);
  return result;
}

Outcome<> RequireMatches(std::span<const Comparison> comparisons) {
  std::string lines;
  for (const Comparison& comparison : comparisons) {
    if (comparison.mismatches == 0) continue;
    lines += Format("{}output {} differs in {} of {} elements (rtol {:.3g}, atol {:.3g}): {}",
                    lines.empty() ? "" : "\n", Quote(comparison.name), comparison.mismatches,
                    comparison.count, comparison.rtol, comparison.atol, comparison.first_mismatch);
  }
  if (lines.empty()) return {};
  return std::unexpected(Failure(Exit::kDiffers, lines));
}

}  // namespace tosavk::cli
