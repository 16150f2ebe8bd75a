// A kernel is timed inside the real model, with its real neighbours and caches. Loading the model for each
// candidate would be slow, so a round loads it once, with the next candidate of every workload together.
//
// Each candidate is also planned alone, which shows what kernels it adds and removes: more than one if it
// splits a sum or changes what is fused. The round's profiles give each kernel a price, and so each candidate
// a gain. The best of many noisy gains flatters, so the winners must then win again, and so must the whole
// run.
#include "backend/tuning/search.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>

#include "base/digest.h"
#include "base/parallel.h"
#include "base/result.h"
#include "compiler/cost/model.h"
#include "compiler/ir/print.h"

namespace tosavk::backend {
namespace {

using compiler::Choices;
using compiler::DeviceCaps;
using compiler::KernelConfig;
using compiler::Workload;

constexpr size_t kMostWorkloads = 64, kMostCandidates = 16;
constexpr double kLeastShare = 0.005;      // Of the run, for a workload to be worth further rounds.
constexpr double kLeastKernelGain = 0.03;  // Of the kernels that a candidate replaces.
constexpr double kLeastRunGain = 0.01;
constexpr size_t kSearchRepeats = 3, kFinalRepeats = 15;
constexpr double kLeastRepeatsWon = 0.85;  // By chance, one time in 270 at most.
constexpr double kRunsInRepeat = 6;        // Each side warms up, is timed and is profiled.

struct Candidate {
  std::string config;
  int64_t splits = 1;
  KernelCounts change;  // What it alone does to the standing plan, once it has been planned.
};

// All of a model's groups that have one workload.
struct Site {
  uint64_t digest = 0;
  double cycles = 0;              // Estimated, for all of them.
  std::deque<Candidate> waiting;  // The likeliest first.
  std::optional<Candidate> best;
  double best_gain = 0;  // As a share of what it replaces.
};

struct Effect {
  double replaced_us = 0, added_us = 0;
  double Gain() const { return replaced_us > 0 ? 1 - added_us / replaced_us : 0; }
};

void CountDispatches(const compiler::Block& block, std::vector<int64_t>& counts) {
  for (const compiler::Dispatch& dispatch : block.dispatches) ++counts[dispatch.kernel];
  for (const compiler::Loop& loop : block.loops) CountDispatches(loop.body, counts);
}

// None if a kernel was not timed, as when a neighbour's candidate changed it too.
std::optional<Effect> EffectOf(const Candidate& candidate, const Comparison& times) {
  Effect effect;
  for (const auto& [kernel, count] : candidate.change) {
    const KernelPrices& prices = (count < 0 ? times.standing : times.trial).prices;
    const auto price = prices.find(kernel);
    if (price == prices.end()) return std::nullopt;
    (count < 0 ? effect.replaced_us : effect.added_us) +=
        static_cast<double>(std::abs(count)) * price->second;
  }
  return effect;
}

bool IsClearlyFaster(const Comparison& times) {
  const std::vector<double>&before = times.standing.run_us, &after = times.trial.run_us;
  const double won =
      std::inner_product(after.begin(), after.end(), before.begin(), 0.0, std::plus(), std::less());
  return won >= kLeastRepeatsWon * static_cast<double>(after.size()) &&
         Median(after) <= (1 - kLeastRunGain) * Median(before);
}

// The cost model's own choice comes first, in case an earlier tuning has replaced it for the worse.
std::deque<Candidate> Shortlist(const Workload& workload, const DeviceCaps& caps,
                                const KernelConfig& preferred, const KernelConfig& standing) {
  const std::vector<KernelConfig> all = Candidates(workload, caps);
  std::vector<std::pair<double, const KernelConfig*>> ranked;
  for (const KernelConfig& config : all) {
    if (config != standing)
      ranked.emplace_back(config == preferred ? 0 : EstimateCycles(workload, config, caps), &config);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kMostCandidates));
  std::deque<Candidate> candidates;
  for (const auto& [cycles, config] : ranked)
    candidates.push_back({Print(*config), compiler::SplitsOf(*config)});
  return candidates;
}

class Searcher {
 public:
  Searcher(Testbed& testbed, const Choices& standing) : testbed_(testbed), standing_(standing) {}

  Result<Findings> Run(double seconds) && {
    TRY(Survey());
    // Until a round has been timed, the load that came before stands for one.
    double round_seconds = testbed_.Seconds();
    while (true) {
      const double start = testbed_.Seconds();
      const double final_seconds = round_seconds + kFinalRepeats * kRunsInRepeat * report_.before_us / 1e6;
      if (start + round_seconds + final_seconds > seconds || !TRY(Round())) break;
      round_seconds = testbed_.Seconds() - start;
    }
    Choices winners = TRY(Confirm());
    if (report_.before_us == 0) TRY(Compare({}, kSearchRepeats));
    report_.improved = static_cast<uint32_t>(winners.size());
    if (winners.empty()) report_.after_us = report_.before_us;
    return Findings{std::move(winners), report_};
  }

 private:
  Choices WithStanding(Choices choices) const {
    choices.insert(standing_.begin(), standing_.end());
    return choices;
  }

  Result<Comparison> Compare(const Choices& changes, size_t repeats) {
    Comparison times = TRY(testbed_.Compare(WithStanding(changes), repeats));
    if (times.agrees) {
      report_.before_us = Median(times.standing.run_us);
      report_.after_us = Median(times.trial.run_us);
    } else {
      report_.rejected += static_cast<uint32_t>(changes.size());
    }
    return times;
  }

  // Finds the workloads by planning the model as it stands.
  Result<> Survey() {
    const compiler::ConfigChooser follow = compiler::Follow(standing_);
    const auto note = [&](const Workload& workload, const DeviceCaps& caps, const KernelConfig& preferred) {
      const KernelConfig config = follow ? follow(workload, caps, preferred) : preferred;
      const uint64_t digest = DigestOf(workload);
      auto site = std::ranges::find(sites_, digest, &Site::digest);
      if (site == sites_.end())
        site =
            sites_.insert(site, {.digest = digest, .waiting = Shortlist(workload, caps, preferred, config)});
      site->cycles += EstimateCycles(workload, config, caps);
      return config;
    };
    counts_ = CountKernels(TRY(testbed_.Plan(note)));
    std::ranges::stable_sort(sites_, std::greater(), &Site::cycles);
    return {};
  }

  // Plans the site's next candidate alone. Leaves its change empty if it has none, or passes a limit.
  Result<> PlanNext(Site& site) const {
    TRY(testbed_.Continue());
    Candidate& candidate = site.waiting.front();
    const Choices choices = WithStanding({{site.digest, candidate.config}});
    const Result<compiler::Plan> plan = testbed_.Plan(compiler::Follow(choices));
    if (!plan)
      return plan.error().code == ErrorCode::kResourceLimit ? Result<>() : std::unexpected(plan.error());
    candidate.change = CountKernels(*plan);
    for (const auto& [kernel, count] : counts_) candidate.change[kernel] -= count;
    std::erase_if(candidate.change, [](const auto& entry) { return entry.second == 0; });
    return {};
  }

  Result<> PlanEach(const std::vector<Site*>& sites) const {
    std::vector<Result<>> results(sites.size());
    InParallel(sites.size(), [&](size_t i) { results[i] = PlanNext(*sites[i]); });
    for (Result<>& result : results) TRY(std::move(result));
    return {};
  }

  // False if no candidate is left.
  Result<bool> Round() {
    std::vector<Site*> open;
    for (Site& site : sites_) {
      if (!site.waiting.empty() && open.size() < kMostWorkloads) open.push_back(&site);
    }
    if (open.empty()) return false;
    TRY(PlanEach(open));

    std::vector<std::pair<Site*, Candidate>> entrants;
    Choices changes;
    for (Site* site : open) {
      Candidate candidate = std::move(site->waiting.front());
      site->waiting.pop_front();
      if (candidate.change.empty()) {
        // Its kernel runs only at load, or its group is formed anew. Only another split could show.
        std::erase_if(site->waiting,
                      [&](const Candidate& other) { return other.splits == candidate.splits; });
        continue;
      }
      changes[site->digest] = candidate.config;
      entrants.emplace_back(site, std::move(candidate));
    }
    if (entrants.empty()) return true;
    const Comparison times = TRY(Compare(changes, kSearchRepeats));
    for (auto& [site, candidate] : entrants) Judge(*site, std::move(candidate), times);
    return true;
  }

  void Judge(Site& site, Candidate candidate, const Comparison& times) {
    const std::optional<Effect> effect = EffectOf(candidate, times);
    if (!effect) return;
    ++report_.candidates;
    if (effect->replaced_us < kLeastShare * report_.before_us) site.waiting.clear();
    if (effect->Gain() <= std::max(kLeastKernelGain, site.best_gain)) return;
    site.best = std::move(candidate);
    site.best_gain = effect->Gain();
  }

  Choices Best() const {
    Choices choices;
    for (const Site& site : sites_) {
      if (site.best) choices[site.digest] = site.best->config;
    }
    return choices;
  }

  Result<Choices> Confirm() {
    const Choices first = Best();
    if (first.empty()) return first;
    Comparison times = TRY(Compare(first, kFinalRepeats));
    for (Site& site : sites_) {
      if (site.best && EffectOf(*site.best, times).value_or(Effect()).Gain() < kLeastKernelGain)
        site.best.reset();
    }
    const Choices again = Best();
    if (again.empty()) return again;
    if (again != first) times = TRY(Compare(again, kFinalRepeats));
    return times.agrees && IsClearlyFaster(times) ? again : Choices();
  }

  Testbed& testbed_;
  const Choices& standing_;
  KernelCounts counts_;      // Of the standing plan.
  std::vector<Site> sites_;  // The costliest first.
  TuneReport report_;
};

}  // namespace

KernelCounts CountKernels(const compiler::Plan& plan) {
  std::vector<int64_t> by_index(plan.kernels.size());
  CountDispatches(plan.run, by_index);
  KernelCounts counts;
  for (size_t i = 0; i < by_index.size(); ++i) {
    if (by_index[i] != 0) counts[DigestOf(plan.kernels[i].source)[0]] = by_index[i];
  }
  return counts;
}

Result<Findings> Search(Testbed& testbed, const Choices& standing, double seconds) {
  return Searcher(testbed, standing).Run(seconds);
}

double Median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace tosavk::backend
