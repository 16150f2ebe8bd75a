// The configs of a matrix-vector product, and their times.
#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "compiler/cost/families.h"

namespace tosavk::compiler {
namespace {

constexpr int64_t kUsualRows = 4, kMostRows = 8;

// What each invocation adds up from shared memory.
constexpr int64_t kMostPartialSums = 16;

int64_t MostThreads(const MatVecWorkload& w, const DeviceCaps& caps) {
  const int64_t most = std::min<int64_t>(
      {kUsualWorkgroup, caps.max_invocations, kMostPartialSums * std::max(caps.subgroup_size, 1U)});
  return std::min(PowerBelow(most), PowerAbove(w.length / w.width));
}

MatVecConfig ConfigOf(const MatVecWorkload& w, int64_t patches, int64_t threads) {
  return {w.width, patches, threads, std::max(threads, kSmallWorkgroup)};
}

// Several rows share the work on the vector, unless that leaves too few lines to fill the device. Where lines
// are many, fewer invocations for each have less to add up.
MatVecConfig RuleOfThumb(const MatVecWorkload& w, const DeviceCaps& caps) {
  constexpr int64_t kFewestThreads = 8, kWaves = 4;
  const int64_t full = int64_t{caps.compute_units} * caps.unit_invocations * 2 / 5,
                most = MostThreads(w, caps);
  int64_t patches = std::gcd(w.most_patches, kUsualRows), threads = std::min(most, kSmallWorkgroup);
  const auto invocations = [&] { return w.rows / w.patch_rows / patches * threads; };
  while (patches > 1 && (patches * w.patch_rows > kUsualRows || invocations() < full)) patches /= 2;
  while (threads > std::max<int64_t>(caps.subgroup_size, kFewestThreads) && invocations() > kWaves * full)
    threads /= 2;
  return ConfigOf(w, patches, invocations() < full / 2 ? most : threads);
}

}  // namespace

Configs CandidatesOf(const MatVecWorkload& w, const DeviceCaps& caps) {
  constexpr int64_t kReach = 2;  // How far the others stray from the rule of thumb, each way.
  const MatVecConfig rule = RuleOfThumb(w, caps);
  Configs configs = {rule};
  const int64_t most = std::min(rule.threads_per_row * kReach, MostThreads(w, caps));
  for (int64_t patches = 1; w.most_patches % patches == 0 && patches * w.patch_rows <= kMostRows;
       patches *= 2) {
    for (int64_t threads = CeilDiv(rule.threads_per_row, kReach); threads <= most; threads *= 2) {
      if (const MatVecConfig config = ConfigOf(w, patches, threads); config != rule)
        configs.emplace_back(config);
    }
  }
  return configs;
}

double Cycles(const MatVecWorkload& w, const MatVecConfig& config, const DeviceCaps& caps) {
  const auto real = [](int64_t n) { return static_cast<double>(n); };
  const int64_t rows = config.patches * w.patch_rows, lines = w.rows / rows,
                vectors = w.length / config.width;
  const int64_t iterations = CeilDiv(vectors, config.threads_per_row);
  // Invocations with no vector of their own take as long as the others.
  const double idle = real(iterations * config.threads_per_row) / real(vectors);
  const double weights = real(w.rows * w.length), again = real(lines * w.rounds);
  return Cycles(Sweep{.workgroups = real(CeilDiv(lines * config.threads_per_row, config.invocations)),
                      .invocations = real(config.invocations),
                      .width = real(config.width),
                      .run_bytes = real(config.threads_per_row) * kTensorAlignment,
                      .work = {(weights * (w.matrix.instructions + 1) + again * w.vector.instructions) * idle,
                               (weights * w.matrix.loads + again * w.vector.loads) * idle,
                               weights * w.matrix.bytes + again * w.vector.bytes},
                      .bytes = weights * w.matrix.bytes,
                      .trips = real(iterations * w.rounds),
                      .exchanges = real(w.rounds) * std::log2(real(config.threads_per_row))},
                caps);
}

}  // namespace tosavk::compiler
