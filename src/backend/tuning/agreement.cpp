#include "backend/tuning/agreement.h"

#include <algorithm>
#include <cmath>

#include "base/typical_size.h"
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
  const std::vector<double> got = tosa::Unpack(type, result, count), want = tosa::Unpack(type, wanted, count);
  const double typical = TypicalSize(want);
  double squares = 0;
  for (size_t i = 0; i < count; ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    const double error = (got[i] - want[i]) / std::max(std::abs(want[i]), typical);
    squares += error * error;
  }
  return std::sqrt(squares / static_cast<double>(count)) <= tolerance;
}

}  // namespace tosavk::backend
