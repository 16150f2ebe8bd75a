// Plans for a class of shapes, on devices that we do not own.
#include <set>

#include "base/result.h"
#include "base/shape_env.h"
#include "compiler/configure/choices.h"
#include "compiler/cost/model.h"
#include "compiler/ir/print.h"
#include "tests/compiler/planning.h"
#include "tests/kernels/other_devices.h"
#include "tests/kernels/symbolic_cases.h"
#include "tests/vulkan/support/harness.h"

namespace tosavk::compiler {
namespace {

using test::Must;

std::vector<Dispatch> DispatchesOf(const Block& block) {
  std::vector<Dispatch> all = block.dispatches;
  for (const Loop& loop : block.loops) std::ranges::copy(DispatchesOf(loop.body), std::back_inserter(all));
  return all;
}

std::string GuardsOf(const tosa::Graph& graph) {
  std::string text;
  for (const auto& [condition, cause] : graph.env->Describe().guards)
    text += Format("{} ({})\n", condition, cause);
  return text;
}

// All that a run is given but its kernels.
std::string Launches(const Plan& plan) {
  std::string text;
  for (const Dispatch& d : DispatchesOf(plan.run)) {
    text += Format("\nkernel {}, groups {} to {}:", d.kernel, d.first_group, d.end_group);
    for (const uint32_t offset : d.offsets) text += Format(" {}", offset);
    for (const Argument& a : d.arguments)
      text += Format(" {}:{}+{}", a.range.buffer, a.range.offset, a.range.bytes);
  }
  return text;
}

// The kernels of a run whose speed is not just that of memory.
std::multiset<std::string> FastKernels(const Plan& plan) {
  std::multiset<std::string> families;
  for (const Dispatch& dispatch : DispatchesOf(plan.run)) {
    const Kernel& kernel = plan.kernels[dispatch.kernel];
    if (kernel.family == "pointwise" || kernel.family == "row" || kernel.family == "split-k") continue;
    families.insert(
        kernel.family + (kernel.matrix_units ? " on matrix units" : "") +
        (dispatch.label.contains("packed") || dispatch.label.contains("direct") ? ", packed" : ""));
  }
  return families;
}

void ExpectOnePlanFromAnyShape(const zoo::SymbolicCase& c, DType type) {
  const std::vector<std::vector<int64_t>> shapes = c.Shapes(test::FullLane() ? 16 : 4);
  const tosa::Graph first = c.Graph(type, shapes[0], /*is_symbolic=*/true);
  const Result<Plan> plan = Compile(first, Hopper());
  // Its shapes are then compiled one by one.
  if (c.is_contrived && !plan && plan.error().message.ends_with("do not fit in the push constants")) return;
  ASSERT_TRUE(plan) << c.name << ": " << plan.error().message;
  for (const std::vector<int64_t>& sizes : shapes) {
    SCOPED_TRACE(Format("{} in {} at {}", c.name, Name(type), testing::PrintToString(sizes)));
    const tosa::Graph graph = c.Graph(type, sizes, /*is_symbolic=*/true);
    const Result<Plan> other = Compile(graph, Hopper());
    ASSERT_TRUE(other) << other.error().message;
    const std::optional<SizeValues> values = first.env->Bind(sizes);
    ASSERT_EQ(values.has_value(), graph.env->Bind(shapes[0]).has_value());
    if (!values && c.is_contrived) continue;
    ASSERT_TRUE(std::ranges::equal(plan->kernels, other->kernels, {}, &Kernel::source, &Kernel::source));
    ASSERT_EQ(Launches(Must(Evaluate(*plan->symbolic, values.value()))), Launches(*other));
  }
}

struct SymbolicPlans : testing::TestWithParam<size_t> {
  const zoo::SymbolicCase& c = zoo::SymbolicCases()[GetParam()];
  const std::vector<std::vector<int64_t>> shapes = c.Shapes(6);
};

// In the short form, each case has its turn on one device.
TEST_P(SymbolicPlans, ServeTheirWholeClassAndPassTheChecks) {
  const std::vector<zoo::DeviceRecord> devices = zoo::Devices();
  for (size_t i = 0; i < devices.size() * c.types.size(); ++i) {
    if (!test::FullLane() && i != GetParam() % (devices.size() * c.types.size())) continue;
    const auto& [device, caps] = devices[i / c.types.size()];
    const DType type = c.types[i % c.types.size()];
    SCOPED_TRACE(Format("{} on {}", Name(type), device));
    const tosa::Graph graph = c.Graph(type, shapes.back(), /*is_symbolic=*/true);
    const Plan plan = Must(Compile(graph, caps));
    Must(CheckWithoutRunning(plan, caps));
    for (const std::vector<int64_t>& sizes : c.Shapes(100))
      ASSERT_TRUE(graph.env->Bind(sizes)) << testing::PrintToString(sizes) << " fails one of:\n"
                                          << GuardsOf(graph);
    for (const std::vector<int64_t>& sizes : shapes)
      Must(CheckPlan(Must(Evaluate(*plan.symbolic, graph.env->Bind(sizes).value())), caps));
  }
}

TEST_P(SymbolicPlans, DoNotDependOnTheShapeThatCameFirst) {
  for (const DType type : c.types) ExpectOnePlanFromAnyShape(c, type);
}

TEST(SymbolicChains, DoNotDependOnTheShapeThatCameFirst) {
  for (uint32_t seed = 0; seed < (test::FullLane() ? 1000 : 40); ++seed)
    ExpectOnePlanFromAnyShape(zoo::RandomChain(seed), seed % 3 == 0 ? DType::kFp32 : DType::kFp16);
}

TEST_P(SymbolicPlans, KeepTheKernelsOfAFixedShape) {
  std::vector<int64_t> typical = c.dimensions;
  for (int64_t& size : typical) size = ShapeEnv().AddDimension("", size).Typical();
  for (const DType type : c.types) {
    const Plan symbolic = Must(Compile(c.Graph(type, typical, /*is_symbolic=*/true), Hopper())),
               fixed = Must(Compile(c.Graph(type, typical, /*is_symbolic=*/false), Hopper()));
    EXPECT_EQ(FastKernels(symbolic), FastKernels(fixed)) << Name(type);
    EXPECT_LE(DispatchesOf(symbolic.run).size(), DispatchesOf(fixed.run).size() + c.more_dispatches)
        << Name(type);
  }
}

tosa::Graph DenseLayer(int64_t rows, int64_t terms, int64_t columns) {
  const auto layer = [&](zoo::CaseBuilder& b) {
    const tosa::ValueId weights = b.Random(b.type, {1, terms, columns});
    return std::vector{b(tosa::Op::kMatMul, {b.In({1, b.n, terms}), weights})};
  };
  return zoo::SymbolicCase{.build = layer}.Graph(DType::kFp16, {rows}, /*is_symbolic=*/true);
}

TEST(SymbolicWeights, AllClassesShareOnePackedCopy) {
  for (const auto& [least_rows, terms, columns] :
       {std::array<int64_t, 3>{2, 200, 96}, {1, 200, 96}, {1, 512, 512}, {1, 4096, 512}}) {
    std::set<Digest> held;
    for (int64_t rows = least_rows; rows < 10000; rows *= 4) {
      const Plan plan =
          Must(Compile(DenseLayer(rows, terms, columns), Hopper(),
                       {.holds_weight = [&](const Digest& key) { return held.contains(key); }}));
      EXPECT_EQ(plan.uploads.empty(), rows != least_rows) << rows;
      for (const Buffer& buffer : plan.buffers) {
        if (buffer.weight) held.insert(buffer.weight->key);
      }
    }
    EXPECT_EQ(held.size(), 1u);
  }
}

TEST(SymbolicTuning, AChoiceForOneShapeServesItsClassAlone) {
  Choices choices;
  const auto note_first = [&](const Workload& workload, const DeviceCaps& caps,
                              const KernelConfig& preferred) {
    if (std::holds_alternative<ProductWorkload>(workload))
      choices[DigestOf(workload)] = Print(Candidates(workload, caps).front());
    return preferred;
  };
  const auto label = [&](int64_t rows, const ConfigChooser& choose) {
    return Must(Compile(DenseLayer(rows, 256, 256), Hopper(), {.choose = choose})).run.dispatches.at(0).label;
  };
  const std::string untuned = label(40, note_first);
  ASSERT_EQ(choices.size(), 1u);
  EXPECT_FALSE(untuned.contains(choices.begin()->second));
  EXPECT_TRUE(label(127, Follow(choices)).contains(choices.begin()->second));
  EXPECT_EQ(label(129, Follow(choices)), label(129, nullptr));
}

// The broadcast has from 2^30 to 2^34 elements over the class.
TEST(SymbolicLimits, NoShapeIsServedWhoseIndicesPass32Bits) {
  const auto outer_sum = [](zoo::CaseBuilder& b) {
    const tosa::ValueId sums = b(tosa::Op::kAdd, {b.In({b.n, 1}), b.In({1, b.m})});
    return std::vector{b(tosa::Op::kReduceSum, {b.Reshape(sums, {b.m, b.n})}, {.axis = 1})};
  };
  const tosa::Graph graph =
      zoo::SymbolicCase{.build = outer_sum}.Graph(DType::kFp32, {33000, 33000}, /*is_symbolic=*/true);
  const Plan plan = Must(Compile(graph, Hopper()));
  const auto serves = [&](int64_t n, int64_t m) {
    const std::optional<SizeValues> values = graph.env->Bind(std::vector{n, m});
    return values && Evaluate(*plan.symbolic, *values);
  };
  EXPECT_TRUE(serves(40000, 50001));
  EXPECT_FALSE(serves(65537, 65537));
  EXPECT_FALSE(serves(131072, 131072));
}

INSTANTIATE_TEST_SUITE_P(, SymbolicPlans, testing::Range<size_t>(0, zoo::SymbolicCases().size()),
                         [](const auto& named) { return zoo::SymbolicCases()[named.param].name; });

}  // namespace
}  // namespace tosavk::compiler
