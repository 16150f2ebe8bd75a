// What the shapes of one model share: converted weights, their digests, pipelines and an arena.
#include <gmock/gmock.h>

#include <cstring>

#include "base/arithmetic.h"
#include "tests/backend/onnx_models.h"
#include "tests/backend/rig.h"
#include "tests/vulkan/support/shim.h"
#include "tosa/reader.h"
#include "tosavk/session.h"

namespace tosavk::test {
namespace {

using Bytes = std::span<const std::byte>;

constexpr int64_t kWidth = 256;
constexpr uint64_t kWeightBytes = kWidth * kWidth * sizeof(float);

// A model that is read from this makes no copy of it.
struct LentFile final : ByteSource {
  uint64_t Size() const override { return file->size(); }
  Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const override {
    return SpanSource(*file).ReadAt(offset, out);
  }
  std::shared_ptr<const File> Share() const override { return file; }

  std::shared_ptr<const File> file = std::make_shared<const File>(RotateTwiceOnnx(kWidth));
};

// While it lives, touching any but the first and the last of these bytes ends the process.
class Unreadable {
 public:
  explicit Unreadable(Bytes bytes) {
    const uintptr_t page = PageBytes(), start = reinterpret_cast<uintptr_t>(bytes.data());
    const uintptr_t skipped = RoundUp(start + page, page) - start;
    if (bytes.size() > skipped) pages_ = bytes.subspan(skipped, (bytes.size() - skipped) / page * page);
    EXPECT_TRUE(SetAccessible(pages_, false));
  }
  Unreadable(const Unreadable&) = delete;
  ~Unreadable() { EXPECT_TRUE(SetAccessible(pages_, true)); }

 private:
  Bytes pages_;
};

Model Rotation(const ModelOptions& options = {}) { return Must(Model::Read(LentFile(), options)); }

Model WithRows(const Model& model, int64_t rows) { return Must(model.Fix({{{"N", {rows}}}})); }

float Element(int64_t row, int64_t column) { return static_cast<float>((row * 3 + column % kWidth) % 11); }

Submission Start(const Session& session, int64_t rows) {
  std::vector<float> x;
  for (int64_t i = 0; i < rows * kWidth; ++i) x.push_back(Element(i / kWidth, i));
  const Bytes bytes = std::as_bytes(std::span(x));
  const HostTensor tensor{"", DType::kFp32, {rows, kWidth}, {bytes.begin(), bytes.end()}};
  const Input inputs[] = {{"", tensor.View()}};
  return Must(session.Start(inputs));
}

void ExpectRotated(const Submission& run, int64_t rows) {
  Must(run.Finish());
  const HostTensor y = Must(run.Results()).at(0);
  ASSERT_EQ(y.shape, (std::vector{rows, kWidth}));
  std::vector<float> values(rows * kWidth);
  std::memcpy(values.data(), y.data.data(), y.data.size());
  // A quantized one is a little off.
  for (int64_t i = 0; i < rows * kWidth; ++i)
    ASSERT_NEAR(values[i], Element(i / kWidth, i + kWidth - 2), 0.1)
        << "at " << i << " of " << rows << " rows";
}

ProgramInfo RunRows(const Session& session, int64_t rows) {
  ExpectRotated(Start(session, rows), rows);
  return *session.LastInfo();
}

TEST(Shapes, ANewOneReadsAndUploadsNoWeight) {
  // Matrix units may want another form of a weight for another shape.
  const Device device = Must(Device::Open(TestOptions("matrix")));
  if (!std::ranges::contains(device.backend().Description().features, "addresses")) GTEST_SKIP();
  for (const ModelOptions& options : {ModelOptions{},
                                      {.dtype = DType::kFp16},
                                      {.weights = DType::kInt8},
                                      {.dtype = DType::kFp16, .weights = DType::kInt4}}) {
    const LentFile source;
    const Model model = Must(Model::Read(source, options));
    const Session session = Must(Session::Load(device, model));
    EXPECT_GE(RunRows(session, 17).uploaded_bytes, kWeightBytes / 8);

    const Model fixed = WithRows(model, 17);
    ASSERT_FALSE(fixed.artifact().weights.empty());
    const Unreadable original(*source.file), converted(fixed.artifact().weights[0]);
    for (const int64_t rows : {18, 19}) EXPECT_EQ(RunRows(session, rows).uploaded_bytes, 0u);
    EXPECT_EQ(WithRows(model, 20).artifact().weights[0].data(), fixed.artifact().weights[0].data());
  }
}

TEST(Shapes, ThoseOfAModelThatIsToBeSplitReadNoWeightEither) {
  const Device device = Must(Device::Open(TestOptions("matrix")));
  if (!std::ranges::contains(device.backend().Description().features, "addresses")) GTEST_SKIP();
  const LentFile source;
  const Model model = Must(Model::Read(source, {.split = Split::kAlways}));
  EXPECT_EQ(Must(WithRows(model, 17).ToFiles()).size(), 2u);
  const Session session = Must(Session::Load(device, model));
  RunRows(session, 17);
  const Unreadable original(*source.file);
  EXPECT_EQ(RunRows(session, 18).uploaded_bytes, 0u);
}

TEST(Shapes, AFixedOneStillGivesAFileThatStandsAlone) {
  const Device device = Must(Device::Open(TestOptions()));
  for (const Model& model : {WithRows(Rotation(), 3), Rotation({.shapes = {{"N", {3}}}})}) {
    EXPECT_LT(model.artifact().payload.Size(), kWeightBytes / 16);
    const Bytes file = Must(model.ToTosa());
    EXPECT_TRUE(std::ranges::equal(*Must(tosa::ReadBytes(model.graph(), {})), file));
    const ModelInfo info = Must(DescribeModel(SpanSource(file), model.target()));
    EXPECT_EQ(info.inputs.size(), 1u);
    EXPECT_EQ(info.constant_bytes, model.info().constant_bytes);
    RunRows(Must(Session::Load(device, SpanSource(file))), 3);
  }
}

TEST(Shapes, AModelThatIsConvertedForOneLetsGoOfItsFile) {
  const LentFile source;
  const Model model = Must(Model::Read(source, {.dtype = DType::kFp16, .shapes = {{"N", {3}}}}));
  EXPECT_EQ(source.file.use_count(), 1);
}

TEST(Shapes, OneThatWasEvictedCompilesNothing) {
  const Session session = Must(Session::Load(Must(Device::Open(TestOptions())), Rotation({.max_shapes = 1})));
  EXPECT_GT(RunRows(session, 3).kernels_compiled, 0u);
  EXPECT_GT(RunRows(session, 40).kernels_compiled, 0u);
  EXPECT_EQ(session.device().backend().GetResourceCounts().programs, 1u);
  EXPECT_EQ(RunRows(session, 3).kernels_compiled, 0u);
}

TEST(Shapes, TheirRunsInFlightSurviveTheGrowthOfTheArena) {
  for (const char* without : {"", "addresses"}) {
    BackendOptions options = TestOptions(without);
    options.poison = true;
    const Session session = Must(Session::Load(Must(Device::Open(options)), Rotation()));
    std::vector<std::pair<Submission, int64_t>> runs;
    for (const int64_t rows : {2, 2, 9, 2, 40, 9, 2, 40, 5, 2}) runs.emplace_back(Start(session, rows), rows);
    for (const auto& [run, rows] : runs) ExpectRotated(run, rows);
  }
}

// -x, in steps that need an arena when they are not fused.
File ArenaFile(int64_t count) {
  tosa::Builder b;
  const tosa::ValueId x = b.Input(DType::kInt32, {1, count});
  const tosa::ValueId twice = b(tosa::Op::kAdd, {x, x});
  return FileOf(b.Finish({b(tosa::Op::kSub, {twice, b(tosa::Op::kAdd, {twice, x})})}));
}

Program LoadWithArena(const Rig& rig, const File& file, uint64_t arena_id) {
  const SpanSource source(file);
  ArtifactRef artifact = Artifact(source);
  artifact.arena_id = arena_id;
  return Must(rig->LoadProgram(rig.context, artifact));
}

TEST(SharedArena, IsHeldOnceAtItsLargestAndOnlyWithinItsContextAndNumber) {
  const Rig rig(TestOptions("fusion"));
  std::vector<Program> programs;
  uint64_t largest = 0, rest = 0;
  for (const int64_t count : {1000, 50'000, 20'000, 90'000}) {
    const ProgramInfo info =
        Must(rig->DescribeProgram(programs.emplace_back(LoadWithArena(rig, ArenaFile(count), 7))));
    ASSERT_GE(info.plan.arena_bytes, count * sizeof(int32_t));
    largest = std::max(largest, info.plan.arena_bytes);
    rest += info.resident_bytes - info.plan.arena_bytes;
    EXPECT_EQ(rig->GetUsage().memory_bytes, largest + rest);
  }
  for (const auto& [other, arena_id] : {std::pair(rig, 8), {rig, 0}, {rig.Sibling(), 7}}) {
    programs.push_back(LoadWithArena(other, ArenaFile(1000), arena_id));
    rest += Must(rig->DescribeProgram(programs.back())).resident_bytes;
    EXPECT_EQ(rig->GetUsage().memory_bytes, largest + rest);
  }
  for (const Program program : programs) EXPECT_TRUE(rig->UnloadProgram(program));
  EXPECT_EQ(rig->GetUsage().memory_bytes, 0u);
}

TEST(SharedArena, AnOutgrownOneLastsAsLongAsItsRuns) {
  BackendOptions options = TestOptions("fusion");
  options.short_pieces = true;
  const Rig rig(options);
  const Program loop = LoadWithArena(rig, CountdownFile(), 1);
  const Buffer total = rig.Allocate(sizeof(int32_t));
  rig->SuspendRuns(true);
  const Event pending = Must(rig.Submit(loop, {rig.Filled({100}), total}));
  const Program larger = LoadWithArena(rig, ArenaFile(1000), 1);
  const Buffer negated = rig.Allocate(1000 * sizeof(int32_t));
  const Event next = Must(rig.Submit(larger, {rig.Filled(Sequence(1000, 0, 1)), negated}));
  EXPECT_EQ(Must(rig->WaitEvent(next, {20'000'000})), kPending);
  const uint64_t both = rig->GetUsage().memory_bytes;
  rig->SuspendRuns(false);
  EXPECT_EQ(rig.Finish(pending), kComplete);
  EXPECT_EQ(rig.Finish(next), kComplete);
  EXPECT_EQ(rig.Read(total, 1), Ints{5050});
  EXPECT_EQ(rig.Read(negated, 1000), Sequence(1000, 0, -1));
  EXPECT_EQ(rig->GetUsage().memory_bytes, both - Must(rig->DescribeProgram(loop)).plan.arena_bytes);
  EXPECT_EQ(rig.Run(loop, {{4}}), Ints{10});
}

TEST(SharedArena, IsNotForVariables) {
  const Rig rig;
  const File file = TotalFile();
  const SpanSource source(file);
  ArtifactRef artifact = Artifact(source);
  artifact.arena_id = 1;
  EXPECT_EQ(Outcome(rig->LoadProgram(rig.context, artifact)), "Incompatible");
}

TEST(SharedPipelines, AreMadeOnceForAContextAndKeptUnusedOnlyWithoutABudget) {
  for (const uint64_t budget : {0, 1 << 30}) {
    Shim shim;
    BackendOptions options = TestOptions();
    options.budget.memory_bytes = budget;
    const Rig rig(options, shim.seams());
    std::vector<Program> programs;
    const auto created_by_load = [&](const Rig& on) {
      const size_t before = shim.Count("vkCreateComputePipelines");
      programs.push_back(on.Load(SubtractFile(2)));
      EXPECT_EQ(on.Run(programs.back(), {{5, 6}, {1, 8}}), (Ints{4, -2}));
      return shim.Count("vkCreateComputePipelines") - before;
    };
    EXPECT_EQ(created_by_load(rig), 1u);
    EXPECT_EQ(created_by_load(rig), 0u);
    EXPECT_EQ(created_by_load(rig.Sibling()), 1u);
    for (const Program program : programs) EXPECT_TRUE(rig->UnloadProgram(program));
    EXPECT_EQ(shim.Count("vkDestroyPipeline") >= 2, budget != 0);
    EXPECT_EQ(created_by_load(rig), budget ? 1u : 0u);
  }
}

TEST(SharedPipelines, TheUnusedOnesThatWereWantedLongestAgoGo) {
  constexpr int64_t kKept = 128;
  Shim shim;
  const Rig rig(TestOptions(), shim.seams());
  const auto live = [&] { return shim.Count("vkCreateComputePipelines") - shim.Count("vkDestroyPipeline"); };
  const auto compiles = [&](int64_t count) {
    const Program program = rig.Load(SubtractFile(count));
    const bool compiled = Must(rig->DescribeProgram(program)).kernels_compiled > 0;
    EXPECT_TRUE(rig->UnloadProgram(program));
    return compiled;
  };
  for (int64_t count = 1; count <= kKept; ++count) ASSERT_TRUE(compiles(count));
  EXPECT_FALSE(compiles(1));
  EXPECT_TRUE(compiles(kKept + 1));
  EXPECT_EQ(live(), kKept);
  EXPECT_FALSE(compiles(1));
  EXPECT_TRUE(compiles(2));
}

}  // namespace
}  // namespace tosavk::test
