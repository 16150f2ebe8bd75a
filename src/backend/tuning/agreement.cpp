#include "backend/tuning/agreement.h"

#include <algorithm>

#include "tosa/compare.h"

namespace tosavk::backend {
namespace {

// Several times what rounding does to deep networks, as in the exporter's check.
constexpr double kFp32Tolerance = 1e-3, kFp16Tolerance = 3e-2, kCoarseTolerance = 0.15;

double ToleranceOf(DType type) {
  if (!IsFloat(type)) return 0;
  return type == DType::kFp32 ? kFp32Tolerance : type == DType::kFp16 ? kFp16Tolerance : kCoarseTolerance;
}

}  // namespace

double RoundingTolerance(const tosa::Graph& graph) {
  double tolerance = 0;
  for (const auto& value : graph.values) tolerance = std::max(tolerance, ToleranceOf(value.type));
  return tolerance;
}

bool Agree(DType type, size_t count, std::span<const std::byte> result, std::span<const std::byte> wanted,
           double tolerance) {
  if (std::ranges::equal(result, wanted)) return true;
  const int64_t shape[] = {static_cast<int64_t>(count)};
  const tosa::Difference difference = tosa::Compare({type, shape, result}, {type, shape, wanted}, {});
  return difference.not_finite == 0 && difference.rms_relative <= tolerance;
}

}  // namespace tosavk::backend
