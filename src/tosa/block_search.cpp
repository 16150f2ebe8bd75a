// Each candidate moves the two ends of the block's range in or out by part of a step, which gives each weight
// a code. Weighted least squares then gives the best scale and offset for those codes, and their error, from
// three sums. All candidates take their sums in one pass over the block, each in its own vector element.
#include "tosa/block_search.h"

#include <array>
#include <cmath>

namespace tosavk::tosa {
namespace {

// How far an end moves inwards, in steps.
constexpr std::array kTrims = {-0.5F, -0.25F, 0.0F, 0.25F, 0.55F, 0.9F};
constexpr size_t kCandidates = kTrims.size() * kTrims.size();

using PerCandidate = std::array<float, kCandidates>;

}  // namespace

BlockFit FitBlock(std::span<const float> numbers, std::span<const float> importance, float highest) {
  const auto [least, most] = std::ranges::minmax(numbers);
  const float step = (most - least) / highest;
  if (!std::isnormal(step)) return {step, least, 0};

  // Weights count in steps, from their weighted mean, so that the sums neither cancel nor underflow.
  float total = 0, mean = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    total += importance[i];
    mean += importance[i] * (numbers[i] - least) / step;
  }
  mean /= total;

  // Codes count from the one nearest to that mean, for the same reason.
  const float middle = NearestCode(mean, 0, highest);
  PerCandidate slopes, starts, codes{}, squares{}, products{};
  for (size_t k = 0; k < kCandidates; ++k) {
    const float low = kTrims[k / kTrims.size()], high = kTrims[k % kTrims.size()];
    slopes[k] = highest / (highest - low - high);
    starts[k] = (mean - low) * slopes[k] - middle;
  }
  for (size_t i = 0; i < numbers.size(); ++i) {
    const float x = (numbers[i] - least) / step - mean, share = importance[i] / total;
    for (size_t k = 0; k < kCandidates; ++k) {
      const float code = NearestCode(x * slopes[k] + starts[k], -middle, highest - middle);
      const float counted = share * code;
      codes[k] += counted;
      squares[k] += counted * code;
      products[k] += counted * x;
    }
  }

  // The error is the weights' variance less what the codes explain.
  BlockFit best = {step, least, mean};
  float most_explained = 0;
  for (size_t k = 0; k < kCandidates; ++k) {
    const float scale = products[k] / (squares[k] - codes[k] * codes[k]), explained = scale * products[k];
    if (!std::isfinite(scale) || scale <= 0 || explained <= most_explained) continue;
    most_explained = explained;
    const float mean_code = middle + codes[k];
    best = {scale * step, least + (mean - scale * mean_code) * step, mean_code};
  }
  return best;
}

}  // namespace tosavk::tosa
