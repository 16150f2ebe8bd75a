// Classes of shapes: which shapes share a compilation, what a further one costs, and what falls back.
#include <gmock/gmock.h>

#include <cstring>
#include <latch>
#include <set>
#include <thread>

#include "base/element_count.h"
#include "compiler/failure.h"
#include "session/symbolic_model.h"
#include "tests/backend/onnx_models.h"
#include "tests/backend/rig.h"
#include "tests/vulkan/support/shim.h"
#include "tosavk/session.h"

namespace tosavk::test {
namespace {

using testing::HasSubstr;
using Longs = std::vector<int64_t>;

Model Open(const File& file, const ModelOptions& options = {}) {
  return Must(Model::Read(SpanSource(file), options));
}

Session Load(const Model& model, const BackendOptions& options = TestOptions()) {
  return Must(Session::Load(Must(Device::Open(options)), model));
}

// 0, step, 2 * step and so on.
HostTensor Ramp(const Longs& shape, int32_t step) {
  const Ints values = Sequence(ElementCount(shape), 0, step);
  const auto bytes = std::as_bytes(std::span(values));
  return {"", DType::kInt32, shape, {bytes.begin(), bytes.end()}};
}

Result<std::vector<HostTensor>> Subtract(const Session& session, const Longs& x, const Longs& z) {
  return session.Run(std::vector{Ramp(x, 5), Ramp(z, 2)});
}

// `z` is the same shape, or has one element.
void ExpectDifference(const Session& session, const Longs& x, const Longs& z) {
  const HostTensor y = Must(Subtract(session, x, z)).at(0);
  EXPECT_EQ(y.shape, x);
  EXPECT_TRUE(y.data == Ramp(x, z == x ? 3 : 5).data) << "at " << FormatType(y.dtype, x);
}

void ExpectDifference(const Session& session, int64_t count) { ExpectDifference(session, {count}, {count}); }

TEST(Classes, OneCompilationServesARange) {
  const Session session = Load(Open(SubtractOnnx()));
  ExpectDifference(session, 50);
  const uint64_t kernels = session.GetCompileCounts().kernels_compiled;
  for (int64_t count = 128; count > 32; --count) ExpectDifference(session, count);
  const CompileCounts counts = session.GetCompileCounts();
  EXPECT_EQ(std::tuple(counts.classes, counts.fixed_shapes, counts.evaluations), std::tuple(1, 0, 95));
  EXPECT_EQ(counts.kernels_compiled, kernels);

  const std::shared_ptr<const ProgramInfo> info = session.LastInfo();
  EXPECT_EQ(info->model.outputs.at(0).shape, Longs{33});
  EXPECT_EQ(info->kernels_compiled, 0u);
  EXPECT_FALSE(info->plan.dispatches.empty());
  ASSERT_EQ(info->plan.dimensions.size(), 2u);
  const DimensionSummary& first = info->plan.dimensions[0];
  EXPECT_EQ(std::tuple(first.name, first.least, first.most), std::tuple("x[0] \"N\"", 33, 128));
  EXPECT_THAT(info->plan.guards.at(0).cause, HasSubstr("named \"N\""));
}

TEST(Classes, AxesOfOneNameMayDiffer) {
  const Session session = Load(Open(SubtractOnnx()));
  for (const int64_t count : {5, 7, 1, 0}) {
    ExpectDifference(session, count);
    ExpectDifference(session, {count}, {1});
  }
  EXPECT_EQ(session.GetCompileCounts().fixed_shapes, 0u);
}

TEST(Classes, InputsWithoutARankHaveOneForEachRank) {
  const Session session = Load(Open(SubtractOnnx(/*has_rank=*/false)));
  // The first two have the same sizes in the same order.
  ExpectDifference(session, {3, 1}, {1});
  EXPECT_EQ(Must(Subtract(session, {3}, {1, 1})).at(0).shape, (Longs{1, 3}));
  for (const Longs& shape : {Longs{}, {4}, {4, 4}, {6}, {5, 3}}) ExpectDifference(session, shape, shape);
  EXPECT_EQ(session.GetCompileCounts().evaluations, 2u);
  EXPECT_THAT(session.ForShapes(std::vector<Longs>{{-2}, {-2}}).error().message, HasSubstr("do not fit"));
}

TEST(Classes, ABadShapeFailsAsAFixedOneDoesAndHarmsNoOther) {
  const Model model = Open(SubtractOnnx());
  const Session session = Load(model);
  ExpectDifference(session, 5);
  EXPECT_EQ(Subtract(session, {5}, {6}).error().message,
            model.Fix({{{"x", {5}}, {"z", {6}}}}).error().message);
  ExpectDifference(session, 6);
  EXPECT_EQ(session.GetCompileCounts().classes, 1u);
}

TEST(Classes, AShapeThatGetsNoneIsCompiledAlone) {
  const Model model = Open(SubtractOnnx());
  const Model fixed = Must(model.Fix({{{"N", {64}}}}));
  BackendOptions options = TestOptions();
  // A kernel that takes its sizes from the dispatch is longer.
  options.program_limits.max_source_bytes =
      Must(Rig()->PlanProgram(fixed.artifact(), PlanDetail::kText)).kernels.at(0).source.size();
  const Session session = Load(model, options);
  for (int i = 0; i < 2; ++i) ExpectDifference(session, 64);
  EXPECT_EQ(session.GetCompileCounts().classes, 0u);
  EXPECT_EQ(session.GetCompileCounts().fixed_shapes, 1u);
  EXPECT_THAT(session.LastInfo()->fallbacks, testing::ElementsAre(HasSubstr("max_source_bytes")));
  EXPECT_THAT(Must(PlanShapes(session.device(), model, {{{"N", {64}}}})).fallbacks,
              session.LastInfo()->fallbacks);
}

TEST(Classes, LimitsHoldForEachShape) {
  BackendOptions options = TestOptions();
  options.object_limits.max_buffer_bytes = 100 * sizeof(int32_t);
  const Session session = Load(Open(SubtractOnnx()), options);
  ExpectDifference(session, 90);
  EXPECT_THAT(Subtract(session, {101}, {101}).error().message, HasSubstr("404 bytes"));
  ExpectDifference(session, 100);

  options.program_limits.max_operators = 2;
  const Session longer = Load(Open(RotateTwiceOnnx(4)), options);
  EXPECT_EQ(LimitPassed(longer.ForShapes(std::vector<Longs>{{3, 4}}).error()), "max_operators");
}

TEST(Classes, ALackOfRoomChangesNoShapesPlan) {
  BackendOptions options = TestOptions();
  options.object_limits.max_programs_per_context = 1;
  const Session session = Load(Open(SubtractOnnx()), options);
  for (const int64_t count : {3, 4, 5}) ExpectDifference(session, count);
  EXPECT_EQ(session.GetCompileCounts().classes, 3u);
  EXPECT_EQ(session.GetCompileCounts().fixed_shapes, 0u);
}

TEST(Classes, ThreadsThatMeetOneCompileItOnce) {
  constexpr int kThreads = 6;
  const Session session = Load(Open(SubtractOnnx()));
  std::latch ready(kThreads);
  std::vector<std::jthread> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i] {
      ready.arrive_and_wait();
      for (int64_t count = 33 + i; count < 100; count += 2) ExpectDifference(session, count);
    });
  }
  threads.clear();
  EXPECT_EQ(session.GetCompileCounts().classes, 1u);
}

TEST(Classes, TheOneThatWasUsedLongestAgoGoes) {
  const Session session = Load(Open(SubtractOnnx(), {.max_shapes = 2}));
  const auto compiles = [&](int64_t count) {
    const uint64_t before = session.GetCompileCounts().classes;
    ExpectDifference(session, count);
    return session.GetCompileCounts().classes != before;
  };
  EXPECT_TRUE(compiles(3) && compiles(20) && !compiles(21) && !compiles(4) && compiles(50));
  EXPECT_EQ(session.device().backend().GetResourceCounts().programs, 3u);
  EXPECT_TRUE(!compiles(5) && compiles(21));
}

TEST(Classes, AnotherDeviceFindsTheKernelsOfAnyOfTheirShapesOnDisk) {
  const TemporaryFolder folder;
  BackendOptions options = TestOptions();
  options.cache_folder = folder.path;
  const auto compiled = [&](int64_t rows) {
    const Session session = Load(Open(RotateTwiceOnnx(64)), options);
    return Must(session.ForShapes(std::vector<Longs>{{rows, 64}})).info().kernels_compiled;
  };
  EXPECT_GT(compiled(40), 0u);
  EXPECT_EQ(compiled(77), 0u);
}

TEST(Classes, MemoryStaysLevelOverTenThousandShapes) {
  constexpr int64_t kLeast = 8193, kCount = 10'000, kStride = 7919;
  BackendOptions options = TestOptions("fusion");
  options.validation = false;
  const Session session = Load(Open(RotateTwiceOnnx(4)), options);
  Backend& backend = session.device().backend();
  const std::vector<std::byte> zeros((kLeast + kCount) * 4 * sizeof(float));
  std::pair<uint64_t, ResourceCounts> early;
  // The largest comes first, and then the others in a scattered order.
  for (int64_t i = 0; i < kCount; ++i) {
    const Longs shape = {kLeast + kCount - 1 - i * kStride % kCount, 4};
    const Input inputs[] = {{"", ArrayView{DType::kFp32, shape, std::span(zeros).first(shape[0] * 16)}}};
    i % 50 == 0 ? (void)Must(session.Execute(inputs)) : (void)Must(session.ForShapes({&shape, 1}));
    if (i == 99) early = {backend.GetUsage().memory_bytes, backend.GetResourceCounts()};
  }
  EXPECT_EQ(session.GetCompileCounts().evaluations, kCount - 1);
  EXPECT_EQ(std::pair(backend.GetUsage().memory_bytes, backend.GetResourceCounts()), early);
}

TEST(Classes, ASizeThatRisesWithEachRunSeldomAllocates) {
  const Session session = Load(Open(SubtractOnnx()));
  Backend& backend = session.device().backend();
  // Until as many shapes are kept as will be.
  for (int64_t count = 513; count < 550; ++count) ExpectDifference(session, count);
  std::set<uint64_t> sizes;
  for (int64_t count = 550; count <= 2048; count += 7) {
    ExpectDifference(session, count);
    sizes.insert(backend.GetUsage().memory_bytes);
  }
  EXPECT_LE(sizes.size(), 2u);
  EXPECT_EQ(backend.GetResourceCounts().buffers, 3u);
}

// A class of RotateTwiceOnnx, loaded as a session would.
struct Specializing : testing::Test {
  Program LoadClass(const Rig& rig, int64_t rows, uint64_t arena_id = 1) const {
    const auto symbolic = Must(SymbolicModel::Import(model, std::vector<Longs>{{rows, 4}}));
    ArtifactRef artifact = symbolic->artifact();
    artifact.arena_id = arena_id;
    return Must(rig->LoadProgram(rig.context, artifact));
  }

  const Model model = Open(RotateTwiceOnnx(4));
};

TEST_F(Specializing, MakesNoVulkanObjectOnceOthersAreThereToReuse) {
  for (const char* without : {"fusion", "fusion,addresses"}) {
    Shim shim;
    const Rig rig(TestOptions(without), shim.seams());
    const Program first = LoadClass(rig, 129);
    const std::vector buffers = {rig.Allocate(512 * 16), rig.Allocate(512 * 16)};
    const auto made = [&] {
      std::map<std::string_view, size_t> calls = shim.Calls();
      std::erase_if(calls, [](const auto& call) {
        return !call.first.starts_with("vkCreate") && call.first != "vkAllocateMemory" &&
               call.first != "vkAllocateCommandBuffers";
      });
      return calls;
    };
    const auto run = [&](int64_t rows) {
      const Program program = Must(rig->SpecializeProgram(first, {&rows, 1}));
      EXPECT_EQ(rig.Finish(Must(rig.Submit(program, buffers))), kComplete);
      EXPECT_TRUE(rig->UnloadProgram(program));
    };
    run(130);
    auto before = made();
    for (int64_t rows = 131; rows <= 512; rows += 3) run(rows);
    ++before["vkCreateBuffer"];  // The arena has grown once, to hold four times as much.
    EXPECT_EQ(made(), before);
  }
}

TEST_F(Specializing, GivesAProgramThatOutlivesItsFirstAndKeepsItCharged) {
  const Rig rig;
  const Program first = LoadClass(rig, 3);
  const Program second = Must(rig->SpecializeProgram(first, Longs{2}));
  const uint64_t held = rig->GetUsage().memory_bytes;
  EXPECT_TRUE(rig->UnloadProgram(first));
  EXPECT_EQ(rig->GetUsage().memory_bytes, held);
  const Program third = Must(rig->SpecializeProgram(second, Longs{2}));
  const auto bits = [](std::vector<float> values) {
    Ints words(values.size());
    std::memcpy(words.data(), values.data(), values.size() * sizeof(float));
    return words;
  };
  const Buffer out = rig.Allocate(32);
  EXPECT_EQ(rig.Finish(Must(rig.Submit(third, {rig.Filled(bits({1, 2, 3, 4, 5, 6, 7, 8})), out}))),
            kComplete);
  EXPECT_EQ(rig.Read(out, 8), bits({3, 4, 1, 2, 7, 8, 5, 6}));
}

TEST_F(Specializing, IsRefusedOutsideTheClass) {
  const Rig rig;
  const Program first = LoadClass(rig, 3);
  for (const Longs& dimensions : {Longs{1}, {9}, {-3}, {}, {3, 3}})
    EXPECT_EQ(Outcome(rig->SpecializeProgram(first, dimensions)), "Incompatible");
  EXPECT_EQ(Outcome(rig->SpecializeProgram(LoadClass(rig, 3, /*arena_id=*/0), Longs{4})), "Incompatible");
  EXPECT_EQ(Outcome(rig->SpecializeProgram(rig.Load(TotalFile()), {})), "Incompatible");
  EXPECT_EQ(Outcome(rig->SpecializeProgram(Program{}, Longs{4})), "InvalidArgument");
}

TEST_F(Specializing, ChecksEachPlanAndHidesNoFaultFromTests) {
  const std::function<void(compiler::Plan&)> faults[] = {
      [](compiler::Plan& plan) { plan.run.dispatches.back().arguments[0].range.bytes += 1 << 20; },
      [](compiler::Plan& plan) { plan.buffers[0].bytes += 16; },
      [](compiler::Plan& plan) { plan.kernels.push_back(plan.kernels[0]); }};
  for (const auto& fault : faults) {
    const Rig rig(TestOptions(), {.edit_plan = [&](compiler::Plan& plan) {
                    if (plan.is_evaluated) fault(plan);
                  }});
    const Error error = rig->SpecializeProgram(LoadClass(rig, 3), Longs{4}).error();
    EXPECT_EQ(error.external_domain, compiler::kCompilerDomain);
    EXPECT_FALSE(MayFallBack(error));
  }
}

TEST(Classes, AreTunedFromAnyOfTheirShapes) {
  const TemporaryFolder folder;
  BackendOptions options = TestOptions();
  options.cache_folder = folder.path;
  const HostTensor x = Ramp({2049}, 1);
  const Input inputs[] = {{"", x.View()}, {"", x.View()}};
  const TuneReport report = Must(TuneOn(Must(Device::Open(options)), Open(SubtractOnnx()), inputs));
  EXPECT_GT(report.candidates, 0u);
  EXPECT_EQ(report.rejected, 0u);
  // The tuner has left the kernels of the class on disk, which those of a fixed shape would not serve.
  const Session session = Load(Open(SubtractOnnx()), options);
  ExpectDifference(session, 7001);
  EXPECT_EQ(session.GetCompileCounts().kernels_compiled, 0u);
}

TEST(Transfers, ManyBuffersShareTheirSubmissions) {
  Shim shim;
  const Rig rig(TestOptions(), shim.seams());
  // The large one spans both halves of the staging buffer, and more.
  std::vector<Ints> values, read;
  for (const size_t count : {1, 1001, 1'200'003, 7, 300}) {
    values.push_back(Sequence(count, static_cast<int32_t>(count), 3));
    read.emplace_back(count);
  }
  std::vector<BufferWrite> writes;
  std::vector<BufferRead> reads;
  for (size_t i = 0; i < values.size(); ++i) {
    const Buffer buffer = rig.Allocate(values[i].size() * sizeof(int32_t) + 64);
    writes.push_back({buffer, std::as_bytes(std::span(values[i]))});
    reads.push_back({buffer, std::as_writable_bytes(std::span(read[i]))});
  }
  const size_t before = shim.Count("vkQueueSubmit");
  Must(rig->WriteBuffers(writes));
  Must(rig->ReadBuffers(reads));
  EXPECT_LE(shim.Count("vkQueueSubmit") - before, 2 * 3u);
  EXPECT_TRUE(read == values);

  writes[0].data = writes[4].data.first(4);
  writes[3].data = writes[4].data;
  EXPECT_EQ(Outcome(rig->WriteBuffers(writes)), "OutOfBounds");
  EXPECT_EQ(rig.Read(writes[0].buffer, 1), values[0]);
}

}  // namespace
}  // namespace tosavk::test
