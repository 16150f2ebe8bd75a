#include "cli/compare.h"

#include "cli/arrays.h"

namespace tosavk::cli {
namespace {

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

Comparison Compare(const HostTensor& output, const HostTensor& expected, double rtol,
                   std::optional<double> atol) {
  Comparison result{output.name, rtol, tosa::Compare(output.View(), expected.View(), {rtol, atol})};
  if (result.difference.mismatches == 0) return result;
  const size_t at = result.difference.first_mismatch;
  result.first_mismatch = Format("{} is {}, not {}", FormatIndex(at, output.shape),
                                 FormatElement(output, at, 10), FormatElement(expected, at, 10));
  return result;
}

Outcome<> RequireMatches(std::span<const Comparison> comparisons) {
  std::string lines;
  for (const Comparison& comparison : comparisons) {
    const tosa::Difference& difference = comparison.difference;
    if (difference.mismatches == 0) continue;
    lines += Format("{}output {} differs in {} of {} elements (rtol {:.3g}, atol {:.3g}): {}",
                    lines.empty() ? "" : "\n", Quote(comparison.name), difference.mismatches,
                    difference.count, comparison.rtol, difference.atol, comparison.first_mismatch);
  }
  if (lines.empty()) return {};
  return std::unexpected(Failure(Exit::kDiffers, lines));
}

}  // namespace tosavk::cli
