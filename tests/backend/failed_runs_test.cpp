// A bad index or a division by zero fails its own run, says where, and leaves the program as it was.
#include <random>

#include "base/result.h"
#include "tests/backend/rig.h"

namespace tosavk::test {
namespace {

using tosa::Op;
using tosa::ValueId;
using Values = tosa::Builder::Values;

// Gives the last operator of this kind a location.
tosa::Graph Located(tosa::Graph graph, Op kind, std::string location) {
  std::ranges::find_last(graph.blocks[0].operators, kind, &tosa::Operator::op).front().location =
      std::move(location);
  return graph;
}

class FailedRuns : public testing::TestWithParam<const char*> {
 protected:
  static BackendOptions Options() {
    BackendOptions options = TestOptions(GetParam());
    options.poison = std::string_view(GetParam()) == "addresses";
    return options;
  }

  Program Load(const tosa::Graph& graph) const { return rig_.Load(FileOf(graph)); }

  // The inputs, and one output.
  std::vector<Buffer> Buffers(Program program, const std::vector<Ints>& inputs) const {
    std::vector<Buffer> buffers;
    for (const Ints& input : inputs) buffers.push_back(rig_.Filled(input));
    buffers.push_back(rig_.Allocate(Must(rig_->DescribeProgram(program)).model.outputs[0].bytes));
    return buffers;
  }

  // Empty if the run completes.
  std::string Verdict(Event event) const {
    const EventState state = Must(rig_->WaitEvent(event, {}));
    const Result<> cause = rig_->EventError(event);
    Must(rig_->DestroyEvent(event));
    if (state == kComplete) return "";
    EXPECT_EQ(state, (EventState{EventStatus::kFailed, ErrorCode::kInvalidArgument}));
    EXPECT_EQ(cause.error().code, ErrorCode::kInvalidArgument);
    return cause.error().message;
  }

  std::string Verdict(Program program, const std::vector<Ints>& inputs) const {
    const std::vector<Buffer> buffers = Buffers(program, inputs);
    std::string verdict = Verdict(Must(rig_.Submit(program, buffers)));
    for (const Buffer buffer : buffers) Must(rig_->FreeBuffer(buffer));
    return verdict;
  }

  ValueId Int(int32_t x, const tosa::Shape& shape = {1, 1}) {
    return b_.Constant(DType::kInt32, shape, {static_cast<double>(x)});
  }
  ValueId Lookup(ValueId indices) {
    return b_(Op::kGather, {b_.Constant(DType::kInt32, {1, 5, 1}, {10, 11, 12, 13, 14}), indices});
  }

  const Rig rig_{Options()};
  tosa::Builder b_;
};

TEST_P(FailedRuns, EachIndexIsChecked) {
  constexpr size_t kCount = 37;  // Whole vectors and a tail.
  const ValueId found = Lookup(b_.Input(DType::kInt32, {1, kCount}));
  const Program program = Load(b_.Finish({found}));
  const Ints wild = {5, -1, 50257, INT32_MAX, INT32_MIN};
  for (size_t i = 0; i < kCount; ++i) {
    Ints indices(kCount, 4);
    indices[i] = wild[i % wild.size()];
    EXPECT_EQ(Verdict(program, {indices}), Format("GATHER \"{}\": an index is out of range", b_[found].name));
  }
  EXPECT_EQ(rig_.Run(program, {Ints(kCount, 4)}), Ints(kCount, 14));
}

TEST_P(FailedRuns, TheFirstOperatorThatFailsIsNamedByItsLocation) {
  const ValueId x = b_.Input(DType::kInt32, {1, 1}), y = b_.Input(DType::kInt32, {1, 1});
  const ValueId scattered = b_(Op::kScatter, {Int(7, {1, 3, 1}), x, Int(8, {1, 1, 1})});
  const tosa::Graph graph = b_.Finish({b_(Op::kIntDiv, {scattered, b_.Reshape(y, {1, 1, 1})})});
  const Program program = Load(Located(Located(graph, Op::kScatter, "a\n\"b\""), Op::kIntDiv, "Div 1"));
  EXPECT_EQ(Verdict(program, {{1}, {0}}), "INTDIV at \"Div 1\": integer division by zero");
  EXPECT_EQ(Verdict(program, {{3}, {0}}), R"(SCATTER at "a\n\"b\"": an index is out of range)");
  EXPECT_EQ(rig_.Run(program, {{1}, {-2}}), (Ints{-3, -4, -3}));
}

TEST_P(FailedRuns, ALocationCanGiveTheCause) {
  const ValueId x = b_.Input(DType::kInt32, {1, 2});
  const ValueId fits = b_(Op::kSelect, {b_(Op::kGreater, {Int(100), x}), Int(1), Int(0)});
  const Program program = Load(Located(b_.Finish({b_(Op::kIntDiv, {x, fits})}), Op::kIntDiv,
                                       "tosavk-check:1:output \"y\" is\x1b too large"));
  EXPECT_EQ(Verdict(program, {{1, 100}}), R"(output "y" is\x1b too large)");
  EXPECT_EQ(rig_.Run(program, {{-5, 99}}), (Ints{-5, 99}));
}

TEST_P(FailedRuns, PaddingIsNotChecked) {
  // Each divisor is a sum of ones, in tiles and rows whose padding gives zero.
  const ValueId x = b_.Cast(b_.Input(DType::kInt32, {1, 3, 5}), DType::kInt8);
  const ValueId product = b_(Op::kMatMul, {b_.Transpose(x, {0, 2, 1}), x});
  const ValueId sums = b_(Op::kReduceSum, {b_(Op::kIntDiv, {Int(9, {1, 1, 1}), product})}, {.axis = 2});
  const Program program =
      Load(b_.Finish({b_.Pad(b_(Op::kIntDiv, {Int(30, {1, 1, 1}), sums}), {0, 0, 1, 0, 0, 0})}));
  Ints ones(15, 1);
  EXPECT_EQ(rig_.Run(program, {ones}), (Ints{0, 2, 2, 2, 2, 2}));
  ones[4] = ones[9] = ones[14] = 0;
  EXPECT_TRUE(Verdict(program, {ones}).ends_with("division by zero"));
}

TEST_P(FailedRuns, OnlyTheBranchThatIsTakenCountsEvenForConstants) {
  const ValueId choice = b_.Input(DType::kInt32, {1, 1}), index = b_.Input(DType::kInt32, {1, 1});
  const ValueId computed = b_(Op::kSub, {b_.Constant(DType::kInt32, {1, 2}, {7, 8}),
                                         b_.Constant(DType::kInt32, {1, 2}, {3, 7})});  // 4 and 1.
  const auto sum = [&](ValueId indices) {
    return Values{b_(Op::kReduceSum, {Lookup(indices)}, {.axis = 1})};
  };
  const auto constants = [&](const Values&) {
    return b_.If(
        b_(Op::kEqual, {choice, Int(1)}), {}, [&](const Values&) { return sum(computed); },
        [&](const Values&) { return sum(b_(Op::kAdd, {computed, Int(1)})); });
  };
  const Program program = Load(b_.Finish(
      b_.If(b_(Op::kEqual, {choice, Int(0)}), {}, [&](const Values&) { return sum(index); }, constants)));
  EXPECT_NE(Verdict(program, {{0}, {9}}), "");
  EXPECT_EQ(rig_.Run(program, {{1}, {9}}), Ints{25});
  EXPECT_NE(Verdict(program, {{2}, {0}}), "");
  EXPECT_EQ(rig_.Run(program, {{0}, {2}}), Ints{12});
}

TEST_P(FailedRuns, ALoopFailsOnlyWhileItIteratesAndThenEnds) {
  const ValueId end = b_.Input(DType::kInt32, {1, 1});
  const auto goes_on = [&](const Values& v) {
    return Values{b_(Op::kLogicalNot, {b_(Op::kEqual, {v[0], end})})};
  };
  const auto body = [&](const Values& v) {
    return Values{b_(Op::kAdd, {v[0], Int(1)}), b_(Op::kAdd, {v[1], Lookup(v[0])})};
  };
  const Program program = Load(b_.Finish({b_.While({Int(0), Int(0, {1, 1, 1})}, goes_on, body)[1]}));
  EXPECT_EQ(rig_.Run(program, {{5}}), Ints{60});
  for (const int32_t last : {6, -1}) EXPECT_TRUE(Verdict(program, {{last}}).starts_with("GATHER")) << last;
  EXPECT_EQ(rig_.Run(program, {{1}}), Ints{10});
}

TEST_P(FailedRuns, EachRunInFlightHasItsOwnVerdict) {
  const Program program = Load(b_.Finish({Lookup(b_.Input(DType::kInt32, {1, 1}))}));
  for (const int32_t first : {0, 1}) {
    std::vector<Event> events;
    for (int32_t i = first; i < first + 6; ++i)
      events.push_back(Must(rig_.Submit(program, Buffers(program, {{i % 2 * 5}}))));
    for (int32_t i = 6; i-- > 0;) EXPECT_EQ(Verdict(events[i]).empty(), (first + i) % 2 == 0);
  }
}

// Writes to two variables and checks, in any order. Each check has an index of its own in the input. The
// output is what the variables held before.
class Stateful {
 public:
  static constexpr int32_t kSteps = 5, kRows = 4;

  explicit Stateful(uint32_t seed) : random_(seed), indices_(b_.Input(DType::kInt32, {1, kSteps})) {
    Values before;
    for (const char* name : {"a", "b"}) {
      const uint32_t variable = b_.AddVariable(name, DType::kFp32, {1, kRows, 1}, {1, 2, 3, 4});
      before.push_back(b_.Cast(b_.ReadVariable(variable), DType::kInt32));
    }
    output_ = b_(Op::kConcat, before, {.axis = 1});
    for (int32_t step = 0; step < kSteps; ++step) AddStep(step);
  }

  tosa::Graph Graph() const { return b_.Finish({output_}); }

 private:
  ValueId Int(double x) { return b_.Constant(DType::kInt32, {1, 1}, {x}); }

  void Update(ValueId index) {
    const uint32_t variable = random_() % 2;
    const ValueId old = b_.ReadVariable(variable);
    if (random_() % 3 == 0) {
      // The same index, but one that waits for the variable.
      const ValueId held = b_.Cast(b_.Reshape(b_.Slice(old, {0, 0, 0}, {1, 1, 1}), {1, 1}), DType::kInt32);
      index = b_(Op::kAdd, {index, b_(Op::kMul, {held, Int(0)})});
    }
    const ValueId row =
        b_(Op::kAdd, {b_(Op::kGather, {old, index}), b_.Constant(DType::kFp32, {1, 1, 1}, {1})});
    b_.WriteVariable(variable,
                     random_() % 4 == 0 ? b_(Op::kAdd, {old, row}) : b_(Op::kScatter, {old, index, row}));
  }

  void AddStep(int32_t step) {
    const ValueId index = b_.Slice(indices_, {0, step}, {1, 1});
    const auto next = [&](const Values& v) { return Values{b_(Op::kAdd, {v[0], Int(1)})}; };
    const auto update = [&](const Values& v) {
      Update(index);
      return next(v);
    };
    const auto twice = [&](const Values& v) { return Values{b_(Op::kGreater, {Int(2), v[0]})}; };
    const uint32_t kind = random_() % 12;
    if (kind == 0) {
      b_.If(b_(Op::kGreaterEqual, {index, Int(0)}), {index}, update, next);
    } else if (kind == 1) {
      b_.While({Int(0)}, twice, update);
    } else {
      Update(index);
    }
  }

  std::mt19937 random_;
  tosa::Builder b_;
  ValueId indices_, output_ = 0;
};

TEST_P(FailedRuns, LeaveEveryVariableAsItWas) {
  const uint32_t seeds = FullLane() ? 40 : std::string_view(GetParam()).empty() ? 8 : 2;
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    const Program program = Load(Stateful(seed).Graph());
    const Ints good = {0, 3, 3, 1, 0}, initial = rig_.Run(program, {good}),
               second = rig_.Run(program, {good});
    ASSERT_NE(initial, second);
    for (int32_t step = 0; step < Stateful::kSteps; ++step) {
      Ints bad = good;
      bad[step] = Stateful::kRows;
      Must(rig_->ResetVariables(program));
      EXPECT_NE(Verdict(program, {bad}), "");
      EXPECT_EQ(rig_.Run(program, {good}), initial) << seed << " " << step;
      EXPECT_NE(Verdict(program, {bad}), "");
      EXPECT_EQ(rig_.Run(program, {good}), second) << seed << " " << step;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Without, FailedRuns, testing::Values("", "fusion", "addresses", "all"));

TEST(UncheckedRuns, CompleteWhateverTheirIndices) {
  BackendOptions options = TestOptions();
  options.checks = false;
  const Rig rig(options);
  tosa::Builder b;
  const ValueId table = b.Input(DType::kInt32, {1, 2, 1});
  const Program program =
      rig.Load(FileOf(b.Finish({b(Op::kGather, {table, b.Input(DType::kInt32, {1, 2})})})));
  EXPECT_EQ(rig.Run(program, {{7, 8}, {0, 9}})[0], 7);
}

}  // namespace
}  // namespace tosavk::test
