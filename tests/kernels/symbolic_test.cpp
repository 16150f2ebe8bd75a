// One compilation serves a whole class of shapes, with the results of the specification.
#include <cmath>
#include <random>

#include "base/result.h"
#include "compiler/cost/layout/tile.h"
#include "compiler/cost/model.h"
#include "tests/kernels/reference.h"
#include "tests/kernels/runner.h"
#include "tests/kernels/stand_in.h"
#include "tests/kernels/symbolic_cases.h"
#include "tests/vulkan/support/harness.h"

namespace tosavk::compiler {
namespace {

struct Trial {
  zoo::SymbolicCase c;
  DType type;
  std::string variant;  // See SetupOf.
};

void PrintTo(const Trial& trial, std::ostream* out) {
  *out << Format("{}_{}_{}", trial.c.name, Name(trial.type), trial.variant);
}

// The short form runs each case as it is in one type, and in one other way.
std::vector<Trial> Trials() {
  std::vector<std::string> variants = {"floor", "configs0", "unfused", "configs1", "cut"};
  if (test::FullLane())
    variants.insert(variants.end(), {"plain", "scalar", "unrolled", "configs2", "configs3", "configs4"});
  std::vector<Trial> trials;
  for (size_t i = 0; const zoo::SymbolicCase& c : zoo::SymbolicCases()) {
    const auto type = [&](size_t turn) { return c.types[(i / variants.size() + turn) % c.types.size()]; };
    if (test::FullLane()) {
      for (const auto& [each, variant] : std::views::cartesian_product(c.types, variants))
        trials.push_back({c, each, variant});
    } else {
      trials.insert(trials.end(), {{c, type(0), "plain"}, {c, type(1), variants[i % variants.size()]}});
    }
    ++i;
  }
  for (uint32_t seed = 0; seed < (test::FullLane() ? 300 : 12); ++seed)
    trials.push_back({zoo::RandomChain(seed), seed % 3 == 0 ? DType::kFp32 : DType::kFp16,
                      variants[seed % variants.size()]});
  // In the layouts of other GPUs. A single row reads a packed weight through a view.
  for (const StandIn& gpu : StandIns()) {
    const auto named = [](std::string_view name) {
      return *std::ranges::find(zoo::SymbolicCases(), name, &zoo::SymbolicCase::name);
    };
    zoo::SymbolicCase one_row = named("linear_of_odd_sizes");
    one_row.name = "linear_of_one_row";
    one_row.dimensions = {1};
    trials.push_back({one_row, DType::kFp16, gpu.name});
    if (!test::FullLane()) continue;
    for (const char* name :
         {"linear_of_odd_sizes", "linear_of_long_rows", "gated_layer", "convolution", "cached_attention"})
      trials.push_back({named(name), DType::kFp16, gpu.name});
  }
  return trials;
}

ConfigChooser AnyCandidate(const std::string& seed) {
  std::seed_seq sequence(seed.begin(), seed.end());
  return [random = std::mt19937(sequence)](const Workload& workload, const DeviceCaps& caps,
                                           const KernelConfig&) mutable {
    // A software driver is offered few configs, and is slow to compile the largest of the others.
    const auto* product = std::get_if<ProductWorkload>(&workload);
    DeviceCaps all = caps;
    all.small_kernels &= !product && !std::holds_alternative<PointwiseWorkload>(workload);
    std::vector<KernelConfig> configs = Candidates(workload, all);
    std::erase_if(configs, [&](const KernelConfig& config) {
      if (!product || !caps.small_kernels) return false;
      const auto& t = std::get<Tiling>(config);
      if (t.IsPacked()) return t.warp_m * t.warp_n > 2 * t.matrix.m * t.matrix.n;
      const TileLayout layout = LayOut(product->shape, t, caps);
      return (t.m + t.n) * t.k > 3 * layout.vector_size * layout.invocations;
    });
    return configs.at(random() % configs.size());
  };
}

Setup SetupOf(const Trial& trial) {
  const auto gpu = std::ranges::find(StandIns(), trial.variant, &StandIn::name);
  if (gpu != StandIns().end() && !gpu->Matrices().empty()) return gpu->AsSetup();
  Setup setup{.options = {.fusion = trial.variant != "unfused", .poison = true}};
  if (trial.variant == "floor") setup.without = "all";
  if (trial.variant == "scalar") setup.without = "matrix";
  if (trial.variant == "unrolled") {
    // A GPU's configs, which a software driver is slow to compile.
    setup.lower_limits = [](DeviceCaps& caps) {
      caps.small_kernels = false;
      caps.compute_units = 132;
    };
  }
  if (trial.variant == "cut") {
    setup.lower_limits = [](DeviceCaps& caps) {
      caps.max_group_count = 3;
      caps.max_submit_work = 1 << 20;
    };
  }
  if (trial.variant.starts_with("configs")) {
    // With so many units, sums are split.
    setup.lower_limits = [](DeviceCaps& caps) { caps.compute_units = 132; };
    setup.options.choose = AnyCandidate(trial.c.name + trial.variant);
  }
  return setup;
}

// Each element counts, since a wrong size spoils few of them. A float may be what is left of a sum, so its
// error is relative to the output's root mean square too. The bounds are eight roundings to FP16, and for
// FP32 the worst case of a sum of 256 terms.
testing::AssertionResult Agree(const tosa::Graph& graph, DType type, const std::vector<Numbers>& got,
                               const std::vector<Numbers>& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const bool is_float = IsFloat(graph.values[graph.blocks[0].outputs[i]].type);
    const double bound = !is_float ? 0 : type == DType::kFp16 ? 0x1p-8 : 0x1p-16;
    const Numbers& want = expected[i];
    const double rms = std::sqrt(std::inner_product(want.begin(), want.end(), want.begin(), 0.0) /
                                 static_cast<double>(want.size()));
    for (size_t j = 0; j < want.size(); ++j) {
      if (std::abs(got[i][j] - want[j]) <= bound * (std::abs(want[j]) + rms)) continue;
      return testing::AssertionFailure()
             << Format("element {} of output {} is {}, not {}", j, i, got[i][j], want[j]);
    }
  }
  return testing::AssertionSuccess();
}

struct Symbolic : testing::TestWithParam<Trial> {};

TEST_P(Symbolic, OnePlanIsRightForItsWholeClass) {
  const auto& [c, type, variant] = GetParam();
  std::vector<ShapedRun> runs;
  for (const std::vector<int64_t>& sizes : c.Shapes(test::FullLane() ? 12 : 6)) {
    const tosa::Graph fixed = c.Graph(type, sizes, /*is_symbolic=*/false);
    runs.push_back({sizes, fixed, RandomInputs(fixed)});
  }
  const std::vector<Outcome> outcomes =
      RunAtShapes(c.Graph(type, runs.back().dimensions, /*is_symbolic=*/true), runs, SetupOf(GetParam()));
  for (size_t i = 0; i < runs.size(); ++i) {
    const auto& [sizes, fixed, inputs] = runs[i];
    SCOPED_TRACE(testing::PrintToString(sizes));
    if (c.is_contrived && outcomes[i].error == kNotInClass && i + 1 < runs.size()) continue;
    ASSERT_EQ(outcomes[i].error, "");
    ASSERT_TRUE(Agree(fixed, type, outcomes[i].outputs, Interpret(fixed, inputs)));
    if (i == 2 && variant == "plain" && test::FullLane()) {
      EXPECT_TRUE(Agree(fixed, type, outcomes[i].outputs, RunGraph(fixed, inputs)));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Symbolic, testing::ValuesIn(Trials()), testing::PrintToStringParamName());

}  // namespace
}  // namespace tosavk::compiler
