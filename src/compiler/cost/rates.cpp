#include "compiler/cost/rates.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "compiler/cost/profile.h"

namespace tosavk::compiler {

// Measured on an H200, which has the same processors. Its bandwidth is scaled by the two published ones.
const DeviceRates kHopperRates = {3.2e12, 2.87e13, 1.85e14, 3.5e5};

namespace {

constexpr double kHopperUnits = 132;
// A tenth of the shortest watchdog that we know of, which is Panfrost's.
constexpr double kSubmissionSeconds = 0.05;
// Matrix units have at least twice the plain rate. An emulation has to shuffle and convert its operands
// besides doing the same arithmetic, so the bound lies in a gap.
constexpr double kLeastMatrixRatio = 0.75;

// Over the H100's.
struct Factors {
  double clock;                     // A compute unit's arithmetic rate. No choice depends on it.
  double memory, matrix, dispatch;  // Relative to the arithmetic rate, so that a lower clock cancels out.
  auto operator<=>(const Factors&) const = default;
};

double NearestPower(double base, double factor) {
  constexpr double kFurthest = 64;
  return std::pow(base,
                  std::round(std::log2(std::clamp(factor, 1 / kFurthest, kFurthest)) / std::log2(base)));
}

// Here a cycle is the time in which a compute unit does the arithmetic of one cycle of an H100's.
CostProfile Scaled(const Factors& factors) {
  CostProfile p = kHopperCosts;
  const auto scale = [](double factor, auto&... constants) { ((constants *= factor), ...); };
  scale(factors.clock, p.cycles_per_microsecond);
  scale(factors.memory, p.memory_byte_rate, p.packed.cold_byte_rate, p.packed_bytes.cold_byte_rate);
  scale(factors.matrix, p.matrix_byte_rate, p.packed.queue_byte_rate, p.packed_bytes.queue_byte_rate);
  scale(factors.dispatch, p.dispatch_latency, p.split_latency, p.matrix_attention.split_latency,
        p.plain_attention.split_latency);
  return p;
}

// Caps point to it, and may be copied anywhere, so it lasts as long as the process.
const CostProfile* ProfileOf(const Factors& factors) {
  static std::mutex mutex;
  static auto& profiles = *new std::map<Factors, CostProfile>;
  const std::lock_guard lock(mutex);
  return &profiles.try_emplace(factors, Scaled(factors)).first->second;
}

// The greatest power of two that is no more than `number`.
template <typename T>
T PowerBelow(double number, T most) {
  return static_cast<T>(std::exp2(std::floor(std::log2(std::clamp(number, 1.0, static_cast<double>(most))))));
}

}  // namespace

void ApplyLimits(const DeviceRates& rates, DeviceCaps& caps) {
  const double operations = 2 * rates.multiply_adds;
  caps.needs_measuring = false;
  caps.max_submit_work = PowerBelow(operations * kSubmissionSeconds, uint64_t{1} << 44);
  caps.max_submit_dispatches =
      PowerBelow(rates.dispatches * kSubmissionSeconds, DeviceCaps().max_submit_dispatches);
  caps.work_per_byte = 2 * PowerBelow(operations / rates.bytes, 1U << 10);
  if (rates.matrix_multiply_adds > 0 && rates.matrix_multiply_adds < kLeastMatrixRatio * rates.multiply_adds)
    caps.matrices.clear();
}

void ApplyCosts(const DeviceRates& rates, DeviceCaps& caps) {
  const double arithmetic = rates.multiply_adds / kHopperRates.multiply_adds;
  const double matrix = rates.matrix_multiply_adds / kHopperRates.matrix_multiply_adds;
  const double of_unit = arithmetic * kHopperUnits / caps.compute_units;
  caps.costs = ProfileOf({.clock = NearestPower(2, of_unit),
                          .memory = NearestPower(2, rates.bytes / kHopperRates.bytes / arithmetic),
                          .matrix = matrix > 0 ? NearestPower(2, matrix / arithmetic) : 1,
                          // It is the least steady of the rates.
                          .dispatch = NearestPower(4, of_unit * kHopperRates.dispatches / rates.dispatches)});
}

}  // namespace tosavk::compiler
