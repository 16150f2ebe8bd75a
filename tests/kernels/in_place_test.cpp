// A variable is updated in place wherever no read could tell.
#include <gtest/gtest.h>

#include <random>

#include "tests/compiler/planning.h"
#include "tests/kernels/runner.h"
#include "tosa/builder.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using tosa::ValueId;

TEST(InPlace, AppendingARowCostsThatRow) {
  constexpr int64_t kRows = 4096, kWidth = 64;
  tosa::Builder b;
  const ValueId position = b.Input(DType::kInt32, {1, 1}), row = b.Input(DType::kFp16, {1, 1, kWidth});
  const uint32_t cache = b.AddVariable("cache", DType::kFp16, {1, kRows, kWidth});
  const ValueId appended = b(Op::kScatter, {b.ReadVariable(cache), position, row});
  const ValueId found = b(Op::kGather, {appended, position});
  b.WriteVariable(cache, appended);
  const tosa::Graph graph = b.Finish({found});
  for (const auto& [name, caps] : zoo::Devices()) {
    if (name == "floor") continue;  // It has no descriptor left for the variable.
    const Result<Plan> plan = Compile(graph, caps);
    ASSERT_TRUE(plan && CheckPlan(*plan, caps)) << name;
    ASSERT_EQ(plan->run.dispatches.size(), 3) << name;  // The first checks the position.
    for (const Dispatch& dispatch : plan->run.dispatches) EXPECT_EQ(dispatch.end_group, 1) << name;
    EXPECT_EQ(BytesOf(*plan, Buffer::Role::kArena), 0) << name;
  }
}

TEST(InPlace, ReadingAnOldRowCostsThatRow) {
  constexpr int64_t kRows = 4096, kWidth = 64;
  tosa::Builder b;
  const ValueId from = b.Input(DType::kInt32, {1, 1}), to = b.Input(DType::kInt32, {1, 1});
  const uint32_t rows = b.AddVariable("rows", DType::kFp32, {1, kRows, kWidth});
  const ValueId old = b.ReadVariable(rows), row = b(Op::kExp, {b(Op::kGather, {old, from})});
  b.WriteVariable(rows, b(Op::kScatter, {old, to, row}));
  const tosa::Graph graph = b.Finish({row});
  for (const auto& [name, caps] : zoo::Devices()) {
    if (name == "floor") continue;
    const Result<Plan> plan = Compile(graph, caps);
    ASSERT_TRUE(plan && CheckPlan(*plan, caps)) << name;
    EXPECT_LT(BytesOf(*plan, Buffer::Role::kArena), kRows * kWidth) << name;
  }
}

TEST(InPlace, AScatterOfATensorIntoItselfKeepsTheRowsThatNoIndexNames) {
  tosa::Builder b;
  const ValueId rows = b.Input(DType::kFp32, {1, 3, 1}), indices = b.Input(DType::kInt32, {1, 3});
  const tosa::Graph graph = b.Finish({b(Op::kScatter, {rows, indices, rows})});
  EXPECT_EQ(RunGraph(graph, {{7, 7, 9}, {1, 1, 0}})[0], (Numbers{9, 7, 9}));
}

// Reads, gathers, scatters and writes in any order, each done on the host too.
class Accesses {
 public:
  static constexpr int64_t kRows = 4, kWidth = 2;

  explicit Accesses(uint32_t seed) : random_(seed) {
    for (const double first : {10, 20}) {
      Numbers& numbers = held_.emplace_back(kRows * kWidth);
      std::iota(numbers.begin(), numbers.end(), first);
      b_.AddVariable(first == 10 ? "a" : "b", DType::kFp32, {1, kRows, kWidth}, numbers);
    }
    for (int i = 0; i < 4; ++i) Update(Pick(2), /*may_stray=*/i > 0);
    for (const uint32_t variable : {0, 1}) Output(Read(variable));
  }

  tosa::Graph Graph() const { return b_.Finish(outputs_); }
  const std::vector<Numbers>& expected() const { return expected_; }

 private:
  struct Known {
    ValueId id;
    Numbers numbers;
  };

  uint32_t Pick(size_t count) { return random_() % count; }
  Known Keep(Known value) { return values_.emplace_back(std::move(value)); }
  Known Read(uint32_t variable) { return Keep({b_.ReadVariable(variable), held_[variable]}); }

  void Write(uint32_t variable, const Known& value) {
    b_.WriteVariable(variable, value.id);
    held_[variable] = value.numbers;
  }

  Known Scatter(Known base) {
    const uint32_t row = Pick(kRows);
    const double number = ++last_number_;
    std::fill_n(base.numbers.begin() + row * kWidth, kWidth, number);
    base.id = b_(Op::kScatter, {base.id, b_.Constant(DType::kInt32, {1, 1}, {static_cast<double>(row)}),
                                b_.Constant(DType::kFp32, {1, 1, kWidth}, {number})});
    return Keep(std::move(base));
  }

  // Through a view, which a kernel would read from the variable itself as late as it can.
  void Output(Known value) {
    outputs_.push_back(b_(Op::kReverse, {value.id}, {.axis = 2}));
    for (size_t i = 0; i < value.numbers.size(); i += kWidth)
      std::swap(value.numbers[i], value.numbers[i + 1]);
    expected_.push_back(std::move(value.numbers));
  }

  void Gather(const Known& value) {
    const uint32_t row = Pick(kRows);
    const auto first = value.numbers.begin() + row * kWidth;
    Output({b_(Op::kGather, {value.id, b_.Constant(DType::kInt32, {1, 1}, {static_cast<double>(row)})}),
            {first, first + kWidth}});
  }

  void Stray() {
    const uint32_t variable = Pick(2), kind = Pick(8);
    if (kind == 0) Read(variable);
    if (kind == 1) Write(variable, values_[Pick(values_.size())]);
    if (kind == 2) Scatter(values_[Pick(values_.size())]);
    if (kind == 3 || kind == 4) Output(values_[Pick(values_.size())]);
    if (kind == 5 || kind == 6) Gather(values_[Pick(values_.size())]);
  }

  void Update(uint32_t variable, bool may_stray) {
    Known value = Read(variable);
    for (uint32_t left = 1 + Pick(2); left > 0; --left) {
      if (may_stray) Stray();
      value = Scatter(value);
    }
    if (may_stray) Stray();
    Write(variable, value);
    Stray();
  }

  std::mt19937 random_;
  tosa::Builder b_;
  std::vector<Numbers> held_, expected_;
  std::vector<Known> values_;
  std::vector<ValueId> outputs_;
  double last_number_ = 100;
};

TEST(InPlace, EveryReadSeesWhatItWouldWithCopies) {
  for (uint32_t seed = 0; seed < 16; ++seed) {
    const Accesses accesses(seed);
    EXPECT_EQ(RunGraph(accesses.Graph(), {}, {.without = seed % 8 == 0 ? "all" : ""}), accesses.expected())
        << seed;
  }
}

TEST(InPlace, ALoopUpdatesInEachIterationAndABranchOnlyIfTaken) {
  tosa::Builder b;
  const ValueId iterations = b.Input(DType::kInt32, {1, 1}), one = b.Constant(DType::kInt32, {1, 1}, {1});
  const uint32_t rows = b.AddVariable("rows", DType::kFp32, {1, 5, 1}, {1});
  // Row i + 1 becomes twice row i.
  const auto double_row = [&](const tosa::Builder::Values& v) -> tosa::Builder::Values {
    const ValueId old = b.ReadVariable(rows), row = b(Op::kGather, {old, v[0]}),
                  next = b(Op::kAdd, {v[0], one});
    b.WriteVariable(rows, b(Op::kScatter, {old, next, b(Op::kAdd, {row, row})}));
    return {next};
  };
  const ValueId before = b.ReadVariable(rows);
  const auto goes_on = [&](const auto& v) {
    return tosa::Builder::Values{b(Op::kGreater, {iterations, v[0]})};
  };
  const ValueId end = b.While({b.Constant(DType::kInt32, {1, 1}, {0})}, goes_on, double_row)[0];
  const auto skip = [&](const auto& v) { return tosa::Builder::Values{b(Op::kIdentity, {v[0]})}; };
  b.If(b(Op::kGreater, {iterations, one}), {end}, double_row, skip);
  const tosa::Graph graph = b.Finish({b(Op::kAdd, {b.ReadVariable(rows), before})});
  EXPECT_EQ(RunGraph(graph, {{1}})[0], (Numbers{2, 3, 2, 2, 2}));
  EXPECT_EQ(RunGraph(graph, {{3}})[0], (Numbers{2, 3, 5, 9, 17}));
}

}  // namespace
}  // namespace tosavk::compiler
