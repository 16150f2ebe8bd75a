#include "backend/tuning/agreement.h"

#include <algorithm>
#include <cmath>

#include "tosa/elements.h"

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
  double error = 0, size = 0;
  for (size_t i = 0; i < count; ++i) {
    const double got = tosa::Decode(type, tosa::ElementBits(type, result, i));
    const double want = tosa::Decode(type, tosa::ElementBits(type, wanted, i));
    if (std::isfinite(want)) size += want * want;
    if (got != want && !(std::isnan(got) && std::isnan(want))) error += (got - want) * (got - want);
  }
  return error <= tolerance * tolerance * size;
}

}  // namespace tosavk::backend
