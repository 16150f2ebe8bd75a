// Sharing a device: budgets, and the order and the stopping of submissions. Submissions are counted, never
// timed.
#include <gmock/gmock.h>

#include "tests/backend/rig.h"
#include "tests/vulkan/support/shim.h"

namespace tosavk::test {
namespace {

using testing::HasSubstr;

constexpr EventState kExpired{EventStatus::kFailed, ErrorCode::kDeadlineExpired};
constexpr int32_t kLongSubmissions = 40;

File OneSubmissionFile() {
  tosa::Builder b;
  return FileOf(b.Finish({b(tosa::Op::kIdentity, {b.Input(DType::kInt32, {1})})}));
}

// Adds one, kLongSubmissions times over.
File LongFile() {
  tosa::Builder b;
  const tosa::ValueId one = b.Constant(DType::kInt32, {1}, {1});
  tosa::ValueId x = b.Input(DType::kInt32, {1});
  for (int i = 0; i < kLongSubmissions; ++i) x = b(tosa::Op::kAdd, {x, one});
  return FileOf(b.Finish({x}));
}

// Each dispatch is a submission.
struct Submissions : testing::Test {
  Rig Open() {
    REPLACE(shim, vkQueueSubmit, [this](auto real, auto queue, auto count, auto* submits, VkFence fence) {
      fences.push_back(fence);
      return real(queue, count, submits, fence);
    });
    vulkan::Seams seams = shim.seams();
    seams.edit_caps = [](compiler::DeviceCaps& caps) { caps.max_submit_work = 1; };
    options.program_limits.max_loop_iterations = UINT64_MAX;
    return Rig(options, seams);
  }

  // Forgets the submissions of loading.
  Event Start(const Rig& rig, const File& file, int32_t input, Timeout timeout = {}) {
    const Program program = rig.Load(file);
    const std::vector buffers = {rig.Filled({input}), output = rig.Allocate(4)};
    fences.clear();
    return Must(rig.Submit(program, buffers, timeout));
  }

  Shim shim;
  BackendOptions options = TestOptions("fusion");
  std::vector<VkFence> fences;  // Of each submission.
  Buffer output{};
};

TEST_F(Submissions, TheHostsLimitEndsARunAfterItsFirst) {
  options.budget.run_nanoseconds = 1;
  const Rig rig = Open();
  const uint64_t at_open = rig->GetUsage().run_nanoseconds;
  for (const File& file : {LongFile(), CountdownFile()}) {
    const Event event = Start(rig, file, -1);
    EXPECT_EQ(Must(rig->WaitEvent(event)), kExpired);
    EXPECT_EQ(fences.size(), 1u);
    EXPECT_THAT(rig->EventError(event).error().message, HasSubstr("the host's limit"));
  }
  EXPECT_EQ(rig.Run(rig.Load(OneSubmissionFile()), {{5}}), Ints{5});
  EXPECT_GT(rig->GetUsage().run_nanoseconds, at_open);
}

TEST_F(Submissions, TheCallersTimeoutEndsARunWithNoLoop) {
  const Rig rig = Open();
  EXPECT_EQ(rig.Finish(Start(rig, LongFile(), 0, {1})), kExpired);
  EXPECT_LE(fences.size(), 1u);
}

TEST_F(Submissions, OthersGoOnBesideASuspendedRunWhichThenEndsRightly) {
  const Rig rig = Open();
  Rig other = rig.Sibling();
  other.domain = MemoryDomain::kDevice;
  rig->SuspendRuns(true);
  const Event event = Start(rig, LongFile(), 2);
  EXPECT_EQ(other.Run(other.Load(OneSubmissionFile()), {{5}}), Ints{5});
  EXPECT_EQ(Must(rig->PollEvent(event)), kPending);
  EXPECT_EQ(rig->GetUsage().pending_runs, 1u);
  rig->SuspendRuns(false);
  EXPECT_EQ(rig.Finish(event), kComplete);
  EXPECT_EQ(rig.Read(output, 1), Ints{2 + kLongSubmissions});
  EXPECT_EQ(rig->GetUsage().pending_runs, 0u);
}

TEST_F(Submissions, OthersGoOnBesideAnEndlessRunUntilItIsStopped) {
  const Rig rig = Open();
  Rig other = rig.Sibling();
  other.domain = MemoryDomain::kDevice;
  const Event endless = Start(rig, CountdownFile(), -1);
  EXPECT_EQ(other.Run(other.Load(OneSubmissionFile()), {{5}}), Ints{5});
  EXPECT_EQ(other.Run(other.Load(LongFile()), {{1}}), Ints{1 + kLongSubmissions});
  EXPECT_EQ(Must(rig->PollEvent(endless)), kPending);
  Must(rig->StopRuns());
  EXPECT_EQ(Must(rig->PollEvent(endless)), kExpired);
  EXPECT_EQ(rig.Run(rig.Load(CountdownFile()), {{4}}), Ints{10});
}

TEST_F(Submissions, StoppingOneRunLeavesTheOthers) {
  const Rig rig = Open();
  rig->SuspendRuns(true);
  const Event endless = Start(rig, CountdownFile(), -1), other = Start(rig, LongFile(), 2);
  Must(rig->StopRun(endless));
  rig->SuspendRuns(false);
  EXPECT_EQ(rig.Finish(endless), kExpired);
  EXPECT_EQ(Must(rig->WaitEvent(other)), kComplete);
  Must(rig->StopRun(other));
  EXPECT_EQ(rig.Finish(other), kComplete);
  EXPECT_EQ(rig.Read(output, 1), Ints{2 + kLongSubmissions});
}

TEST_F(Submissions, ProgramsTakeTurns) {
  const Rig rig = Open(), other = rig.Sibling();
  rig->SuspendRuns(true);
  const Event first = Start(rig, LongFile(), 0), second = Start(other, LongFile(), 0);
  rig->SuspendRuns(false);
  EXPECT_EQ(rig.Finish(first), kComplete);
  EXPECT_EQ(rig.Finish(second), kComplete);
  ASSERT_GE(fences.size(), 2u * kLongSubmissions);
  EXPECT_EQ(std::ranges::adjacent_find(fences), fences.end());
}

TEST_F(Submissions, AFloodOfShortRunsReachesTheDeviceASubmissionAtATime) {
  options.gate_submissions = true;
  const Rig rig = Open();
  const Program program = rig.Load(OneSubmissionFile());
  fences.clear();
  std::vector<std::pair<Event, Buffer>> runs;
  for (int32_t i = 0; i < 8; ++i) {
    const Buffer out = rig.Allocate(4);
    runs.emplace_back(Must(rig.Submit(program, {rig.Filled({i}), out})), out);
  }
  EXPECT_EQ(fences.size(), 1u);
  for (int32_t i = 0; const auto& [event, out] : runs) {
    EXPECT_EQ(rig.Finish(event), kComplete);
    EXPECT_EQ(rig.Read(out, 1), Ints{i++});
  }
}

TEST_F(Submissions, ALoadCanBeStoppedWhileItFoldsConstants) {
  bool has_dispatched = false;
  REPLACE(shim, vkCmdDispatch, [&](auto real, auto... arguments) {
    has_dispatched = true, fences.clear();
    real(arguments...);
  });
  options.on_load_progress = [&](uint32_t, uint32_t) { return !has_dispatched; };
  const Rig rig = Open();
  has_dispatched = false, fences.clear();  // Opening may have run a kernel.
  tosa::Builder b;
  tosa::ValueId constant = b.Constant(DType::kInt32, {2}, {1, 2});
  for (int i = 0; i < kLongSubmissions; ++i) constant = b(tosa::Op::kAdd, {constant, constant});
  const File file = FileOf(b.Finish({b(tosa::Op::kAdd, {b.Input(DType::kInt32, {2}), constant})}));
  EXPECT_EQ(Outcome(rig->LoadProgram(rig.context, Artifact(SpanSource(file)))), "DeadlineExpired");
  EXPECT_EQ(fences.size(), 1u);
  EXPECT_EQ(rig->GetUsage().memory_bytes, 0u);
}

TEST_F(Submissions, TeardownSubmitsNoMore) {
  {
    const Rig rig = Open();
    rig->SuspendRuns(true);
    Start(rig, LongFile(), 0);
  }
  EXPECT_EQ(fences.size(), 0u);
  EXPECT_EQ(shim.LiveObjects(), 0u);
}

TEST(ShortPieces, CutALargeProductFiner) {
  tosa::Builder b;
  // A discrete GPU's submissions are long. A software driver's loops are short, so it would split a deep sum,
  // into parts that do not fit.
  const int64_t depth = Rig()->Description().type == "discrete" ? 16384 : 3072;
  const tosa::ValueId x = b.Input(DType::kFp32, {1, 16384, depth}),
                      y = b.Input(DType::kFp32, {1, depth, 16384});
  const File file = FileOf(b.Finish({b(tosa::Op::kMatMul, {x, y})}));
  const auto dispatches = [&](bool short_pieces) {
    BackendOptions options = TestOptions();
    options.short_pieces = short_pieces;
    return Must(Rig(options)->PlanProgram(Artifact(SpanSource(file)))).dispatches.size();
  };
  EXPECT_GT(dispatches(true), 8 * dispatches(false));
}

TEST(MemoryBudget, HoldsBuffersOfAllContextsAndDomains) {
  BackendOptions options = TestOptions();
  options.budget.memory_bytes = 3 << 20;
  const Rig rig(options);
  Rig other = rig.Sibling();
  other.domain = MemoryDomain::kDevice;
  const Buffer first = rig.Allocate(2 << 20);
  other.Allocate(1 << 20);
  const auto refused = rig->AllocateBuffer(rig.context, {1});
  EXPECT_EQ(Outcome(refused), "ResourceLimit");
  EXPECT_THAT(refused.error().message, HasSubstr("0 are left of the memory budget of 3145728"));
  Must(rig->FreeBuffer(first));
  EXPECT_EQ(rig->GetUsage().memory_bytes, 1u << 20);
  other.Allocate(2 << 20);
  EXPECT_EQ(rig->GetUsage().peak_memory_bytes, 3u << 20);
}

TEST(MemoryBudget, CountsWhatALoadTakesOnTheWay) {
  constexpr uint64_t kBytes = 1 << 20;
  tosa::Builder b;
  // The file, the constant as it is uploaded, and what is computed from it at load.
  const tosa::ValueId weights = b(tosa::Op::kBitwiseNot, {b.Random(DType::kInt32, {kBytes / 4}, 0, 9)});
  const File file = FileOf(b.Finish({b(tosa::Op::kAdd, {b.Input(DType::kInt32, {kBytes / 4}), weights})}));
  BackendOptions options = TestOptions();
  options.budget.memory_bytes = 3 * kBytes;
  const Rig tight(options);
  EXPECT_EQ(Outcome(tight->LoadProgram(tight.context, Artifact(SpanSource(file)))), "ResourceLimit");
  EXPECT_EQ(tight->GetUsage().memory_bytes, 0u);

  options.budget.memory_bytes = 4 * kBytes;
  const Rig rig(options);
  const Program program = rig.Load(file);
  EXPECT_EQ(rig->GetUsage().memory_bytes, Must(rig->DescribeProgram(program)).resident_bytes);
  EXPECT_LT(rig->GetUsage().memory_bytes, 2 * kBytes);
  Must(rig->UnloadProgram(program));
  EXPECT_EQ(rig->GetUsage().memory_bytes, 0u);
}

TEST(LoadBudget, EndsALoadBeforeItsNextKernel) {
  Shim shim;
  BackendOptions options = TestOptions();
  options.budget.load_nanoseconds = 1;
  const Rig rig(options, shim.seams());
  const size_t at_open = shim.Count("vkCreateComputePipelines");
  const auto loaded = rig->LoadProgram(rig.context, Artifact(SpanSource(TwoStageFile())));
  EXPECT_EQ(Outcome(loaded), "DeadlineExpired");
  EXPECT_THAT(loaded.error().message, HasSubstr("the load took longer than the host's limit"));
  EXPECT_EQ(shim.Count("vkCreateComputePipelines"), at_open);
  EXPECT_EQ(rig->GetUsage().memory_bytes, 0u);
}

TEST(Weights, BecomeConstantsAndLoseTheirSlots) {
  const Rig rig;
  const File file = SubtractFile(2);
  const SpanSource source(file);
  const auto load = [&](const Ints& values) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
    return rig->LoadProgram(rig.context,
                            {.target = Artifact(source).target, .payload = source, .weights = {&bytes, 1}});
  };
  EXPECT_EQ(rig.Run(Must(load({1, 8})), {{5, 6}}), (Ints{4, -2}));
  EXPECT_EQ(Outcome(load({1})), "InvalidArgument");
}

}  // namespace
}  // namespace tosavk::test
