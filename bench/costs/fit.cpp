#include <algorithm>
#include <cmath>
#include <istream>
#include <map>
#include <ranges>

#include "base/result.h"
#include "bench/costs/costs.h"
#include "compiler/cost/model.h"
#include "compiler/cost/profile.h"
#include "compiler/ir/print.h"

namespace tosavk::compiler {
namespace {

struct Constant {
  std::string_view name;
  size_t offset;
  double most = INFINITY;

  double& In(CostProfile& profile) const {
    return *reinterpret_cast<double*>(reinterpret_cast<char*>(&profile) + offset);
  }
};

#define CONSTANT(name, ...) {#name, offsetof(CostProfile, name), __VA_ARGS__}
#define PACKED(name, ...) CONSTANT(packed.name, __VA_ARGS__), CONSTANT(packed_bytes.name, __VA_ARGS__)
#define ATTENTION(name, ...) \
  CONSTANT(matrix_attention.name, __VA_ARGS__), CONSTANT(plain_attention.name, __VA_ARGS__)
// clang-format off
constexpr Constant kConstants[] = {
    CONSTANT(dispatch_latency), CONSTANT(instruction_rate), CONSTANT(instruction_latency),
    CONSTANT(lone_byte_rate), CONSTANT(product_factor), CONSTANT(split_latency),
    CONSTANT(busy_byte_rate), CONSTANT(idle_byte_rate), CONSTANT(memory_byte_rate), CONSTANT(cached_byte_rate),
    CONSTANT(vector_instructions), CONSTANT(start_instructions), CONSTANT(trip_latency),
    CONSTANT(loads_in_flight), CONSTANT(exchange_latency), CONSTANT(exchange_instructions),
    CONSTANT(short_run_bytes), CONSTANT(window_overlap, 1), CONSTANT(strided_overlap, 1),
    CONSTANT(matrix_byte_rate), CONSTANT(product_rate),
    CONSTANT(shared_byte_rate), CONSTANT(broadcast_byte_rate), CONSTANT(flush_bytes), CONSTANT(short_row_bytes),
    CONSTANT(load_issue), CONSTANT(step_issue), CONSTANT(step_latency), CONSTANT(stall_latency),
    CONSTANT(matrix_latency_share), CONSTANT(product_latency_share), CONSTANT(finish_latency),
    CONSTANT(pass_latency), CONSTANT(result_cycles), CONSTANT(local_split_cycles), CONSTANT(result_latency),
    CONSTANT(hidden_instructions), CONSTANT(whole_round_share, 1), CONSTANT(squeezed_factor),
    CONSTANT(exposed_factor), CONSTANT(partial_sum_cycles), CONSTANT(integer_epilogue_factor),
    CONSTANT(roomy_prefetch), CONSTANT(crowded_share),
    PACKED(queue_byte_rate), PACKED(step_issue), PACKED(shared_issue), PACKED(direct_issue), PACKED(axis_issue),
    PACKED(fused_issue), PACKED(left_issue), PACKED(right_issue), PACKED(issue_share), PACKED(exposed_multiply),
    PACKED(exposed_issue), PACKED(barrier_latency), PACKED(prefetch_latency), PACKED(direct_latency),
    PACKED(stall_latency), PACKED(near_byte_rate), PACKED(put_factor), PACKED(direct_factor),
    PACKED(busy_byte_rate), PACKED(idle_byte_rate), PACKED(short_row_bytes), PACKED(miss_share, 1),
    PACKED(start_issue), PACKED(result_issue), PACKED(epilogue_issue), PACKED(local_split_issue), PACKED(stage_issue),
    PACKED(alone_share), PACKED(together_share), PACKED(start_latency), PACKED(finish_latency),
    PACKED(local_split_latency), PACKED(store_cycles), PACKED(odd_store_factor), PACKED(result_cycles),
    PACKED(register_factor), PACKED(roomy_registers), PACKED(squeezed_factor), PACKED(whole_round_share, 1),
    PACKED(split_factor), PACKED(byte_issue), PACKED(byte_registers), PACKED(fused_registers), PACKED(depth_issue),
    PACKED(cold_byte_rate), PACKED(odd_depth_factor), PACKED(deep_prefetch_factor), PACKED(deep_direct_factor),
    PACKED(step_registers), PACKED(epilogue_latency), PACKED(epilogue_byte_rate), PACKED(direct_registers),
    PACKED(exposed_cold_share), PACKED(fetch_latency), PACKED(subgroups_factor),
    ATTENTION(mask_issue), ATTENTION(mask_latency), ATTENTION(mask_registers), ATTENTION(lockstep_share),
    ATTENTION(straggler_share, 1),
    ATTENTION(chunk_issue), ATTENTION(row_issue), ATTENTION(score_issue), ATTENTION(term_issue),
    ATTENTION(read_issue), ATTENTION(load_issue), ATTENTION(result_issue), ATTENTION(busy_byte_rate),
    ATTENTION(chunk_latency), ATTENTION(exposed_share), ATTENTION(finish_latency), ATTENTION(register_factor),
    ATTENTION(roomy_registers), ATTENTION(squeezed_factor), ATTENTION(split_latency),
    ATTENTION(partial_sum_cycles)};
// clang-format on
#undef ATTENTION
#undef PACKED
#undef CONSTANT

// Choosing a config needs only the order of one shape's estimates. Fusion compares shapes, so their common
// error counts too, but less.
constexpr double kWeightOfCommonError = 0.3;
// Keeps a constant that the timings say little about near where it is.
constexpr double kWeightOfChange = 0.04;
constexpr double kNoise = 0.03;  // Of a timing.
// A config is taken to be chosen the more often the nearer its estimate is to the least, on this scale.
constexpr double kDoubt = 0.04;
constexpr double kWeightOfRegret = 2;

struct Shape {
  Workload workload;
  std::vector<KernelConfig> candidates;
  std::map<std::string, KernelConfig> by_name;
  std::vector<std::pair<KernelConfig, double>> cycles;  // As measured.
};
using Shapes = std::map<std::string, Shape>;

Result<Shapes> Read(std::istream& timings, const DeviceCaps& caps) {
  Shapes shapes;
  for (std::string name, config, time; std::getline(timings, name, ',') &&
                                       std::getline(timings, config, ',') && std::getline(timings, time);) {
    const auto [entry, added] = shapes.try_emplace(name);
    Shape& shape = entry->second;
    if (added) {
      const std::optional<Workload> sampled = ReadWorkload(name);
      shape.workload = sampled ? *sampled : TRY(Probe::Parse(name, caps)).workload();
      shape.candidates = Candidates(shape.workload, caps);
      for (const KernelConfig& candidate : shape.candidates)
        shape.by_name.emplace(Print(candidate), candidate);
    }
    const auto found = shape.by_name.find(config);
    if (found == shape.by_name.end())
      return Fail(ErrorCode::kInvalidArgument, "{} is no candidate for {}", Quote(config), Quote(name));
    shape.cycles.emplace_back(found->second, std::atof(time.c_str()) * caps.costs->cycles_per_microsecond);
  }
  return shapes;
}

double Loss(const Shapes& shapes, const DeviceCaps& caps) {
  double loss = 0;
  for (const auto& [name, shape] : shapes) {
    double mean = 0, squares = 0, odds = 0, regret = 0;
    const double least = std::ranges::min(shape.cycles | std::views::values);
    for (const auto& [config, cycles] : shape.cycles) {
      const double error = std::log(EstimateCycles(shape.workload, config, caps) / cycles);
      const double slower = std::log(cycles / least), chance = std::exp(-(error + slower) / kDoubt);
      odds += chance;
      regret += chance * slower;
      mean += error / static_cast<double>(shape.cycles.size());
      squares += error * error / static_cast<double>(shape.cycles.size());
    }
    // The root keeps one disturbed shape from pulling the rest.
    loss += std::sqrt(squares - (1 - kWeightOfCommonError) * mean * mean + kNoise * kNoise) +
            kWeightOfRegret * regret / odds;
  }
  return loss;
}

// Coordinate descent, in ever smaller steps.
CostProfile Descend(const Shapes& shapes, DeviceCaps caps, const std::vector<Constant>& constants) {
  CostProfile start = *caps.costs;
  CostProfile profile = start;
  caps.costs = &profile;
  const auto loss = [&] {
    double change = 0;
    for (const Constant& c : kConstants) change += std::pow(std::log(c.In(profile) / c.In(start)), 2);
    return Loss(shapes, caps) + kWeightOfChange * change;
  };
  double least = loss();
  for (double step = 1.5; step > 1.005;) {
    const double before = least;
    for (const Constant& constant : constants) {
      for (const double factor : {step, 1 / step}) {
        double& value = constant.In(profile);
        const double kept = std::exchange(value, std::min(value * factor, constant.most));
        if (const double now = loss(); now < least) {
          least = now;
        } else {
          value = kept;
        }
      }
    }
    if (least > before * 0.999) step = std::sqrt(step);
  }
  return profile;
}

// For each family: how far estimates are off, and how much slower than the best the choice among the timed
// configs is.
void Report(std::string_view title, const Shapes& shapes, const DeviceCaps& caps) {
  constexpr std::array kFamilies = {"pointwise", "row", "matvec", "product", "attention"};
  fmt::print("// {}\n", title);
  for (size_t family = 0; family < kFamilies.size(); ++family) {
    double count = 0, error = 0, slower = 0;
    std::pair<double, std::string> worst;
    for (const auto& [name, shape] : shapes) {
      if (shape.workload.index() != family) continue;
      const auto estimate = [&](const auto& timed) {
        const bool is_rule = (std::holds_alternative<PointwiseConfig>(timed.first) ||
                              std::holds_alternative<RowConfig>(timed.first)) &&
                             timed.first == shape.candidates[0];
        return EstimateCycles(shape.workload, timed.first, caps) * (is_rule ? 1 - caps.costs->least_gain : 1);
      };
      const auto& [config, cycles] = *std::ranges::min_element(shape.cycles, {}, estimate);
      const double ratio =
          cycles / std::ranges::min(shape.cycles, {}, [](const auto& t) { return t.second; }).second;
      ++count;
      error += std::abs(std::log(EstimateCycles(shape.workload, config, caps) / cycles));
      slower += std::log(ratio);
      worst = std::max(worst, {ratio, name});
    }
    if (count == 0) continue;
    fmt::print(
        "//   {} {} shapes: estimates off by {:.0f}%, choices {:.1f}% slower than the best, at worst {:.0f}% "
        "({})\n",
        count, kFamilies[family], 100 * std::expm1(error / count), 100 * std::expm1(slower / count),
        100 * (worst.first - 1), worst.second);
  }
}

}  // namespace

Result<> Fit(std::istream& timings, const DeviceCaps& caps, std::span<const std::string> names) {
  std::vector<Constant> constants;
  std::ranges::copy_if(kConstants, std::back_inserter(constants), [&](const Constant& constant) {
    return names.empty() || std::ranges::any_of(names, [&](const std::string& name) {
             return constant.name.starts_with(name);
           });
  });
  if (constants.empty())
    return Fail(ErrorCode::kInvalidArgument, "no constant of a profile starts like those");
  const Shapes shapes = TRY(Read(timings, caps));
  Report("The present profile", shapes, caps);
  CostProfile profile = Descend(shapes, caps, constants);
  DeviceCaps fitted = caps;
  fitted.costs = &profile;
  Report("The one below", shapes, fitted);
  for (const Constant& constant : constants)
    fmt::print("    .{} = {:.4g},\n", constant.name, constant.In(profile));
  return {};
}

}  // namespace tosavk::compiler
