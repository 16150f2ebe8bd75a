// The tuning store, and tuning on a device. Nothing here depends on which kernel is faster.
#include <gmock/gmock.h>

#include <fstream>
#include <numeric>
#include <thread>

#include "backend/tuning/store.h"
#include "compiler/cost/model.h"
#include "compiler/ir/print.h"
#include "tests/backend/rig.h"
#include "tosavk/session.h"

namespace tosavk::test {
namespace {

namespace fs = std::filesystem;
using backend::TuningStore;
using compiler::Choices;
using testing::HasSubstr;

constexpr int32_t kCount = 4096;
const Choices kSome = {{0, "width 1 rows 1"}, {UINT64_MAX, "width 2 rows 1"}};

std::string Contents(const fs::path& path) {
  std::string text;
  std::getline(std::ifstream(path, std::ios::binary), text, '\0');
  return text;
}

// Adds to each element its index.
tosa::Graph Ramp() {
  tosa::Builder b;
  std::vector<double> indices(kCount);
  std::ranges::iota(indices, 0);
  return b.Finish(
      {b(tosa::Op::kAdd, {b.Input(DType::kInt32, {kCount}), b.Constant(DType::kInt32, {kCount}, indices)})});
}

struct Tuning : testing::Test {
  Tuning() { options.cache_folder = folder.path; }

  TuningStore Store(const DeviceDescription& device = {}) const { return {folder.path, device, true}; }
  std::string Source(const Rig& rig) const {
    return Must(rig->PlanProgram(Artifact(payload), PlanDetail::kText)).kernels.at(0).source;
  }
  Result<TuneReport> Tune(const Rig& rig, const TuneOptions& tune_options = {.seconds = 1e6}) const {
    const Ints input = Sequence(kCount, 5, 3);
    const std::span<const std::byte> inputs[] = {std::as_bytes(std::span(input))};
    return rig->TuneProgram(Artifact(payload), inputs, tune_options);
  }
  void ExpectRightResults(const Rig& rig) const {
    EXPECT_EQ(rig.Run(rig.Load(file), {Sequence(kCount, 5, 3)}), Sequence(kCount, 5, 4));
  }

  TemporaryFolder folder;
  BackendOptions options = TestOptions();
  const File file = FileOf(Ramp());
  const SpanSource payload{file};
};

TEST_F(Tuning, AStoreGrowsAndReplaces) {
  Must(Store().Add(kSome));
  EXPECT_EQ(Store().Read(), kSome);
  Must(Store().Add({{0, "new"}, {7, "more"}}));
  EXPECT_EQ(Store().Read(), (Choices{{0, "new"}, {7, "more"}, *kSome.rbegin()}));
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(folder.path)), 1);
}

TEST_F(Tuning, AStoreServesOneDeviceDriverAndSetOfFeatures) {
  Must(Store().Add(kSome));
  for (const TuningStore& other :
       {Store({.name = "b"}), Store({.driver = "2"}), Store({.features = {"matrix"}}),
        Store({.identity = {.device_id = 1}}), TuningStore(folder.path, {}, false)}) {
    EXPECT_EQ(other.Read(), Choices());
    fs::copy_file(Store().path(), other.path());
    EXPECT_EQ(other.Read(), Choices());
  }
}

TEST_F(Tuning, ADamagedStoreIsIgnoredAndThenReplaced) {
  Must(Store().Add(kSome));
  const std::string sound = Contents(Store().path());
  for (size_t at = 0; at < sound.size(); ++at) {
    std::string flipped = sound;
    flipped[at] ^= 1;
    for (const std::string& damaged : {flipped, sound.substr(0, at)}) {
      std::ofstream(Store().path(), std::ios::binary) << damaged;
      EXPECT_EQ(Store().Read(), Choices()) << damaged;
    }
  }
  Must(Store().Add({{7, "more"}}));
  EXPECT_EQ(Store().Read(), (Choices{{7, "more"}}));
}

TEST_F(Tuning, WritersAtOnceLoseNothing) {
  constexpr uint64_t kWriters = 4, kEach = 25;
  std::vector<std::jthread> writers;
  for (uint64_t writer = 0; writer < kWriters; ++writer) {
    writers.emplace_back([this, writer] {
      for (uint64_t i = 0; i < kEach; ++i) {
        EXPECT_TRUE(Store().Add({{writer * kEach + i, "config"}}));
        EXPECT_GT(Store().Read().size(), i);
      }
    });
  }
  writers.clear();
  EXPECT_EQ(Store().Read().size(), kWriters * kEach);
}

TEST_F(Tuning, AFailedWriteKeepsTheStore) {
  Must(Store().Add(kSome));
  Obstacle obstacle = ObstructWriting(Store().path());
  const Result<> added = Store().Add({{7, "more"}});
  obstacle.state.reset();
  EXPECT_THAT(added.error().message, HasSubstr(obstacle.cause));
  EXPECT_EQ(Store().Read(), kSome);
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(folder.path)), 1);
}

TEST_F(Tuning, LoadsFollowTheStoreIfItNamesACandidate) {
  compiler::DeviceCaps caps;
  std::string loaded;
  const Rig rig(options, {.edit_caps = [&](compiler::DeviceCaps& own) { caps = own; },
                          .edit_plan = [&](compiler::Plan& plan) { loaded = plan.kernels.at(0).source; }});
  uint64_t digest = 0;
  std::string other;
  const auto choose_other = [&](const compiler::Workload& workload, const auto&,
                                const compiler::KernelConfig& preferred) {
    std::vector<compiler::KernelConfig> configs = Candidates(workload, caps);
    std::erase(configs, preferred);
    digest = DigestOf(workload);
    other = Print(configs.at(0));
    return configs[0];
  };
  const compiler::Plan wanted = Must(compiler::Compile(Ramp(), caps, {.choose = choose_other}));
  const std::string usual = Source(rig);
  ASSERT_NE(usual, wanted.kernels.at(0).source);

  const TuningStore store = Store(rig->Description());
  Must(store.Add({{digest, other}}));
  EXPECT_EQ(Source(rig), wanted.kernels[0].source);
  loaded.clear();
  ExpectRightResults(rig);
  EXPECT_EQ(loaded, wanted.kernels[0].source);

  Must(store.Add({{digest, "width 3 rows 1000"}}));
  ExpectRightResults(rig);
  EXPECT_EQ(loaded, usual);
}

TEST_F(Tuning, TimesCandidatesAndStoresWhatItReports) {
  const Rig rig(options);
  double done = 0;
  const auto on_progress = [&](double share) {
    EXPECT_TRUE(done <= share && share <= 1);
    done = share;
    return true;
  };
  const TuneReport report = Must(Tune(rig, {1e6, on_progress}));
  EXPECT_GT(done, 0);
  EXPECT_GT(report.candidates, 0);
  EXPECT_EQ(report.rejected, 0);
  EXPECT_LE(report.after_us, report.before_us);
  EXPECT_EQ(report.store, Store(rig->Description()).path().string());
  EXPECT_EQ(Store(rig->Description()).Read().size(), report.improved);
  EXPECT_EQ(rig->GetUsage().memory_bytes, 0);
  ExpectRightResults(rig);
}

TEST_F(Tuning, CandidatesThatGiveOtherResultsAreRejected) {
  const std::string usual = Source(Rig(options));
  const File zeros(kCount * sizeof(int32_t));
  const auto spoil = [&](compiler::Plan& plan) {
    if (plan.kernels.at(0).source != usual) plan.uploads.at(0).data = zeros;
  };
  const TuneReport report = Must(Tune(Rig(options, {.edit_plan = spoil})));
  EXPECT_GT(report.rejected, 0);
  EXPECT_EQ(report.candidates, 0);
  EXPECT_FALSE(fs::exists(report.store));
}

TEST_F(Tuning, StoppingAtAnyPointStoresNothing) {
  const Rig rig(options);
  for (const int last : {1, 2, 3, 4, 5, 6, 7, 8, 12}) {
    int calls = 0;
    EXPECT_EQ(Outcome(Tune(rig, {1e6, [&](double) { return ++calls < last; }})), "DeadlineExpired");
    EXPECT_EQ(calls, last);
  }
  EXPECT_FALSE(fs::exists(Store(rig->Description()).path()));
  EXPECT_EQ(rig->GetUsage().memory_bytes, 0);
  ExpectRightResults(rig);
}

TEST_F(Tuning, BadCallsAreRefused) {
  const Rig rig(options);
  EXPECT_THAT(Tune(rig, {.seconds = NAN}).error().message, HasSubstr("seconds"));
  EXPECT_THAT(rig->TuneProgram(Artifact(payload), {}).error().message, HasSubstr("inputs"));
  EXPECT_THAT(Tune(Rig()).error().message, HasSubstr("cache folder"));

  const Device device = Must(Device::Open(options));
  const Tensor floats[] = {Must(Tensor::Allocate(device, DType::kFp32, {kCount}))};
  EXPECT_THAT(tosavk::Tune(device, Must(Model::Read(payload)), floats).error().message,
              HasSubstr("must be int32[4096]"));
}

}  // namespace
}  // namespace tosavk::test
