// What the programs of a context have in common: weights and variables.
#include <gmock/gmock.h>

#include "tests/backend/rig.h"

namespace tosavk::test {
namespace {

using testing::HasSubstr;
using tosa::Op;
using tosa::ValueId;

constexpr int64_t kSide = 256;
constexpr uint64_t kWeightBytes = kSide * kSide;

int32_t WeightAt(int64_t k, int64_t n, int seed) {
  return static_cast<int32_t>((k * 7 + n * 3 + seed) % 23 - 11);
}

// int32 [rows, kSide], times int8 weights that loading must transpose.
File ProductFile(int64_t rows, int seed = 0) {
  tosa::Builder b;
  std::vector<double> weights;
  for (int64_t i = 0; i < kSide * kSide; ++i) weights.push_back(WeightAt(i / kSide, i % kSide, seed));
  const ValueId x = b.Cast(b.Input(DType::kInt32, {1, rows, kSide}), DType::kInt8);
  return FileOf(b.Finish({b(Op::kMatMul, {x, b.Constant(DType::kInt8, {1, kSide, kSide}, weights)})}));
}

void ExpectProduct(const Rig& rig, Program program, int64_t rows, int seed = 0) {
  Ints x(rows * kSide), expected(x.size());
  for (int64_t i = 0; i < rows * kSide; ++i) x[i] = static_cast<int32_t>(i % 13 - 6);
  for (int64_t i = 0; i < rows * kSide; ++i) {
    for (int64_t k = 0; k < kSide; ++k)
      expected[i] += x[i / kSide * kSide + k] * WeightAt(k, i % kSide, seed);
  }
  EXPECT_EQ(rig.Run(program, {x}), expected);
}

struct Store : testing::Test {
  void SetUp() override {
    if (!std::ranges::contains(rig->Description().features, "addresses"))
      GTEST_SKIP() << "weights are shared only on a device with addresses";
  }
  static BackendOptions Options() {
    // Matrix units pack a weight for their tiling, which may differ with the rows.
    BackendOptions options = TestOptions("matrix");
    options.poison = true;
    return options;
  }
  ProgramInfo Info(Program program) const { return Must(rig->DescribeProgram(program)); }

  Rig rig{Options()};
};

TEST_F(Store, AnotherShapeUploadsNothingAndTheBudgetCountsTheWeightOnce) {
  const Program first = rig.Load(ProductFile(3));
  EXPECT_EQ(Info(first).shared_bytes, 0);
  EXPECT_EQ(Info(first).uploaded_bytes, kWeightBytes);
  EXPECT_EQ(rig->GetUsage().memory_bytes, Info(first).resident_bytes);

  const Program second = rig.Load(ProductFile(1));
  const ProgramInfo info = Info(second);
  EXPECT_EQ(info.uploaded_bytes, 0);
  EXPECT_GE(info.shared_bytes, kWeightBytes);
  EXPECT_EQ(rig->GetUsage().memory_bytes,
            Info(first).resident_bytes + info.resident_bytes - info.shared_bytes);
  ExpectProduct(rig, first, 3);

  Must(rig->UnloadProgram(first));
  EXPECT_EQ(rig->GetUsage().memory_bytes, info.resident_bytes);
  ExpectProduct(rig, second, 1);
  Must(rig->UnloadProgram(second));
  EXPECT_EQ(rig->GetUsage().memory_bytes, 0);
  EXPECT_EQ(Info(rig.Load(ProductFile(1))).uploaded_bytes, kWeightBytes);
}

TEST_F(Store, OtherValuesAndOtherContextsShareNothing) {
  rig.Load(ProductFile(3));
  const Program other = rig.Load(ProductFile(3, /*seed=*/1));
  EXPECT_EQ(Info(other).shared_bytes, 0);
  ExpectProduct(rig, other, 3, 1);
  const ProgramInfo elsewhere = Info(rig.Sibling().Load(ProductFile(3)));
  EXPECT_EQ(elsewhere.shared_bytes, 0);
  EXPECT_EQ(elsewhere.uploaded_bytes, kWeightBytes);
}

TEST_F(Store, ResidentBytesBoundsAllThatAProgramCouldKeepAlive) {
  const File file = ProductFile(3);
  rig.Load(file);
  const ProgramInfo again = Info(rig.Load(file));
  const uint64_t unshared = again.resident_bytes - again.shared_bytes;
  const auto refused = rig->LoadProgram(rig.context, Artifact(SpanSource(file), unshared));
  EXPECT_EQ(Outcome(refused), "ResourceLimit");
}

TEST_F(Store, EqualConstantsOfOneProgramAreStoredOnce) {
  constexpr int64_t kCount = 1 << 15;
  tosa::Builder b;
  const Ints ramp = Sequence(kCount, 0, 1);
  const auto constant = [&] { return b.Constant(DType::kInt32, {kCount}, {ramp.begin(), ramp.end()}); };
  const ValueId sum = b(Op::kAdd, {b.Input(DType::kInt32, {kCount}), constant()});
  const Program program = rig.Load(FileOf(b.Finish({b(Op::kAdd, {sum, constant()})})));
  EXPECT_EQ(Info(program).uploaded_bytes, 4 * kCount);
  EXPECT_EQ(rig.Run(program, {Ints(kCount, 5)}), Sequence(kCount, 5, 2));
}

TEST(Streaming, WeightsThatAreRearrangedPassThroughASmallBuffer) {
  constexpr int64_t kRows = 4096, kColumns = 1024, kTables = 8, kTableBytes = kRows * kColumns * 4;
  tosa::Builder b;
  const ValueId row = b.Input(DType::kInt32, {1, 1});
  std::vector<ValueId> tables, found;
  for (int64_t i = 0; i < kTables; ++i) tables.push_back(b.Input(DType::kInt32, {1, kRows, kColumns}));
  for (const ValueId table : tables) {
    const ValueId doubled = b(Op::kAdd, {table, table});
    found.push_back(b.Slice(b(Op::kGather, {doubled, row}), {0, 0, 0}, {1, 1, 1}));
  }
  const File file = FileOf(b.Finish({b(Op::kConcat, found)}));
  // Table i is this from element i on.
  const Ints numbers = Sequence(kRows * kColumns + kTables, 0, 1);
  std::vector<std::span<const std::byte>> weights;
  for (int64_t i = 0; i < kTables; ++i)
    weights.push_back(std::as_bytes(std::span(numbers).subspan(i, kRows * kColumns)));

  const Rig rig;
  const SpanSource source(file);
  ArtifactRef artifact = Artifact(source);
  artifact.weights = weights;
  const Program program = Must(rig->LoadProgram(rig.context, artifact));
  EXPECT_LT(rig->GetUsage().peak_memory_bytes, (kTables + 3) * kTableBytes);
  EXPECT_EQ(rig.Run(program, {{1000}}), Sequence(kTables, 2 * 1000 * kColumns, 2));
}

// Multiplies the variable "total" by its input, `times` times over, and gives it.
File ScaleFile(int times = 1, tosa::Shape shape = {1}) {
  tosa::Builder b;
  const ValueId x = b.Cast(b.Input(DType::kInt32, {1}), DType::kFp32);
  b.AddVariable("its own", DType::kFp32, {3});
  const uint32_t total = b.AddVariable("total", DType::kFp32, std::move(shape), {7});
  for (int i = 0; i < times; ++i) b.WriteVariable(total, b(Op::kMul, {b.ReadVariable(total), x}));
  return FileOf(b.Finish({b.Cast(b.ReadVariable(total), DType::kInt32)}));
}

Result<Program> LoadSharing(const Rig& rig, const File& file, Program partner) {
  const SpanSource source(file);
  ArtifactRef artifact = Artifact(source);
  artifact.variables_of = partner;
  return rig->LoadProgram(rig.context, artifact);
}

TEST(SharedVariables, KeepTheirValuesAcrossProgramsAndOutliveTheFirst) {
  for (const char* without : {"", "all"}) {
    BackendOptions options = TestOptions(without);
    options.poison = true;
    const Rig rig(options);
    const Program adds = rig.Load(TotalFile());
    EXPECT_EQ(rig.Run(adds, {{5}}), Ints{105});
    const Program scales = Must(LoadSharing(rig, ScaleFile(), adds)), apart = rig.Load(ScaleFile());
    EXPECT_EQ(rig.Run(scales, {{2}}), Ints{210});
    EXPECT_EQ(rig.Run(apart, {{2}}), Ints{14});
    EXPECT_EQ(rig.Run(adds, {{1}}), Ints{211});
    Must(rig->UnloadProgram(adds));
    EXPECT_EQ(rig.Run(scales, {{3}}), Ints{633});
    Must(rig->ResetVariables(scales));
    EXPECT_EQ(rig.Run(scales, {{3}}), Ints{21});
    for (const Program program : {scales, apart}) Must(rig->UnloadProgram(program));
    EXPECT_EQ(rig->GetUsage().memory_bytes, 0);
  }
}

TEST(SharedVariables, AShortRunWaitsForALongOneOfItsPartner) {
  vulkan::Seams seams;
  seams.edit_caps = [](compiler::DeviceCaps& caps) { caps.max_submit_work = 1; };
  const Rig rig(TestOptions(), seams);
  const Program adds = rig.Load(TotalFile()), scales = Must(LoadSharing(rig, ScaleFile(10), adds));
  const std::vector long_buffers = {rig.Filled({2}), rig.Allocate(4)},
                    buffers = {rig.Filled({1}), rig.Allocate(4)};
  rig->SuspendRuns(true);
  const Event first = Must(rig.Submit(scales, long_buffers));
  EXPECT_EQ(Outcome(rig->ResetVariables(adds)), "Busy");
  const Event second = Must(rig.Submit(adds, buffers));
  rig->SuspendRuns(false);
  for (const Event event : {first, second}) EXPECT_EQ(rig.Finish(event), kComplete);
  EXPECT_EQ(rig.Read(buffers[1], 1), Ints{100 * 1024 + 1});
}

TEST(SharedVariables, WhatCannotBeSharedIsRefused) {
  const Rig rig;
  const Program adds = rig.Load(TotalFile());
  const uint64_t held = rig->GetUsage().memory_bytes;
  const auto cause = [&](const Rig& where, const File& file, Program partner) {
    const Result<Program> program = LoadSharing(where, file, partner);
    return program ? "" : program.error().message;
  };
  EXPECT_THAT(cause(rig, ScaleFile(1, {2}), adds), HasSubstr("\"total\" is fp32[2], but fp32[1]"));
  EXPECT_THAT(cause(rig, SubtractFile(1), adds), HasSubstr("no variable with the same name"));
  EXPECT_THAT(cause(rig.Sibling(), ScaleFile(), adds), HasSubstr("another context"));
  EXPECT_THAT(cause(rig, ScaleFile(), Program{UINT64_MAX}), HasSubstr("not a live program"));
  EXPECT_EQ(rig->GetUsage().memory_bytes, held);
}

}  // namespace
}  // namespace tosavk::test
