// A loop works in place, and one with a constant trip count runs without the host.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tests/compiler/planning.h"
#include "tests/kernels/runner.h"
#include "tosa/builder.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;
using tosa::ValueId;
using Values = tosa::Builder::Values;

ValueId Int(tosa::Builder& b, int64_t number) {
  return b.Constant(DType::kInt32, {1, 1}, {static_cast<double>(number)});
}

// Runs `body` for a counter from 0 up to `bound`. The counter is its last value, and is left out of the
// results.
Values For(tosa::Builder& b, ValueId bound, Values state, const tosa::Builder::Body& body) {
  state.push_back(Int(b, 0));
  const auto step = [&](const Values& v) {
    Values next = body(v);
    next.push_back(b(Op::kAdd, {v.back(), Int(b, 1)}));
    return next;
  };
  Values results =
      b.While(state, [&](const Values& v) { return Values{b(Op::kGreater, {bound, v.back()})}; }, step);
  results.pop_back();
  return results;
}

// h = tanh(x[i] + h w), with each h kept. The weights and x pass through the loop.
tosa::Graph Recurrence(int64_t steps, bool is_counted = true) {
  constexpr int64_t kWidth = 32;
  tosa::Builder b;
  const Values state = {
      b.Input(DType::kFp32, {1, steps, kWidth}), b.Random(DType::kFp32, {1, kWidth, kWidth}, -0.2, 0.2),
      b.Constant(DType::kFp32, {1, 1, kWidth}, {0}), b.Constant(DType::kFp32, {1, steps, kWidth}, {0})};
  const ValueId bound = is_counted ? Int(b, steps) : b.Input(DType::kInt32, {1, 1});
  return b.Finish({For(b, bound, state, [&](const Values& v) -> Values {
    const ValueId h =
        b(Op::kTanh, {b(Op::kAdd, {b(Op::kMatMul, {v[2], v[1]}), b(Op::kGather, {v[0], v[4]})})});
    return {v[0], v[1], h, b(Op::kScatter, {v[3], v[4], h})};
  })[3]});
}

Plan Checked(const tosa::Graph& graph, const DeviceCaps& caps = Hopper(), const Options& options = {}) {
  const Plan plan = Compile(graph, caps, options).value();
  EXPECT_TRUE(CheckPlan(plan, caps));
  return plan;
}

std::vector<uint64_t> WorkOfAnIteration(const Plan& plan) {
  std::vector<uint64_t> work;
  for (const Dispatch& dispatch : plan.run.loops.at(0).body.dispatches) work.push_back(dispatch.work);
  return work;
}

TEST(Loops, ACountedRecurrenceTakesOneDispatchAndNoCheck) {
  for (const auto& [name, caps] : zoo::Devices()) {
    const Plan plan = Checked(Recurrence(4000), caps);
    EXPECT_EQ(plan.run.loops.at(0).count, 4000) << name;
    EXPECT_EQ(plan.run.loops.at(0).body.dispatches.size(), 1) << name;
    EXPECT_TRUE(plan.failures.empty()) << name;
  }
}

TEST(Loops, TheWorkOfAnIterationDoesNotDependOnTheirNumber) {
  for (const bool is_counted : {true, false}) {
    EXPECT_EQ(WorkOfAnIteration(Checked(Recurrence(250, is_counted))),
              WorkOfAnIteration(Checked(Recurrence(4000, is_counted))));
  }
}

TEST(Loops, PointwiseWorkThatMeetsSharesAKernel) {
  tosa::Builder b;
  const ValueId start = b.Input(DType::kFp32, {8});
  const tosa::Graph graph = b.Finish(For(b, Int(b, 3), {start}, [&](const Values& v) {
    const ValueId share = b(Op::kSigmoid, {v[0]}), kept = b(Op::kMul, {share, v[0]});
    return Values{b(Op::kAdd, {kept, b(Op::kMul, {share, b(Op::kTanh, {v[0]})})})};
  }));
  EXPECT_EQ(Checked(graph).run.loops.at(0).body.dispatches.size(), 1);
  const std::vector<Numbers> inputs = RandomInputs(graph);
  Numbers expected = inputs[0];
  for (int i = 0; i < 3; ++i) {
    for (double& x : expected) x = (x + std::tanh(x)) / (1 + std::exp(-x));
  }
  EXPECT_LT(RelativeError(RunGraph(graph, inputs)[0], expected), 1e-5);
}

TEST(Loops, OneThatIsTooLongToRecordTestsItsCondition) {
  const tosa::Graph graph = Recurrence(300);
  const Options options{.limits = {.max_dispatches = 100}};
  const Plan plan = Checked(graph, Hopper(), options);
  EXPECT_FALSE(plan.run.loops.at(0).count);
  EXPECT_EQ(plan.fallback, "");
  const std::vector<Numbers> inputs = RandomInputs(graph);
  EXPECT_LT(RelativeError(RunGraph(graph, inputs, {.options = options})[0], RunGraph(graph, inputs)[0]),
            1e-5);
}

TEST(Loops, TripCountsAreThoseOfTheCondition) {
  struct Case {
    int64_t first, step, bound;
    Op comparison;
    bool is_counted = true;
  };
  for (const Case& c :
       {Case{0, 1, 5, Op::kGreater}, Case{-7, 3, 5, Op::kGreater}, Case{-7, 3, 5, Op::kGreaterEqual},
        Case{9, -2, 0, Op::kGreater}, Case{4, -1, 0, Op::kGreaterEqual}, Case{0, 1, 1, Op::kGreater},
        Case{5, 1, 5, Op::kGreater, false}}) {
    tosa::Builder b;
    const auto holds = [&](const Values& v) {
      return Values{b(c.comparison, c.step > 0 ? Values{v[2], v[0]} : Values{v[0], v[2]})};
    };
    const auto step = [&](const Values& v) -> Values {
      return {b(c.step > 0 ? Op::kAdd : Op::kSub, {v[0], Int(b, std::abs(c.step))}),
              b(Op::kAdd, {v[1], v[0]}), v[2]};
    };
    const Values results =
        b.While({Int(b, c.first), b.Input(DType::kInt32, {1, 1}), Int(b, c.bound)}, holds, step);
    const tosa::Graph graph = b.Finish({results[0], results[1]});
    int64_t i = c.first, sum = 100;
    for (; (i == c.bound && c.comparison == Op::kGreaterEqual) || (c.bound - i) * c.step > 0; i += c.step)
      sum += i;
    EXPECT_EQ(RunGraph(graph, {{100}}), (std::vector<Numbers>{{1.0 * i}, {1.0 * sum}})) << c.first;
    EXPECT_EQ(
        std::ranges::count_if(Checked(graph).run.loops, [](const Loop& loop) { return loop.count > 0U; }),
        c.is_counted);
  }
}

TEST(Loops, ACounterThatWrapsRoundIsNotCounted) {
  tosa::Builder b;
  const auto holds = [&](const Values& v) { return Values{b(Op::kGreater, {Int(b, INT32_MAX), v[0]})}; };
  const auto step = [&](const Values& v) { return Values{b(Op::kAdd, {v[0], Int(b, 2)})}; };
  EXPECT_FALSE(Checked(b.Finish(b.While({Int(b, INT32_MAX - 3)}, holds, step))).run.loops.at(0).count);
}

TEST(Loops, AnIndexThatLeavesItsTensorStillFailsTheRun) {
  tosa::Builder b;
  const ValueId x = b.Input(DType::kInt32, {1, 4, 1});
  const tosa::Graph graph =
      b.Finish(For(b, Int(b, 5), {b.Constant(DType::kInt32, {1, 1, 1}, {0})},
                   [&](const Values& v) { return Values{b(Op::kAdd, {v[0], b(Op::kGather, {x, v[1]})})}; }));
  EXPECT_TRUE(RunInTurn(graph, {{{1, 2, 3, 4}}})[0].error.contains("out of range"));
}

// The runner allows 1000 iterations.
TEST(Loops, CountedIterationsAreHeldToTheLimit) {
  for (const bool is_nested : {false, true}) {
    tosa::Builder b;
    const ValueId n = b.Input(DType::kInt32, {1, 1});
    const auto count = [&](const Values& outer) {
      return For(b, Int(b, is_nested ? 100 : 2000), {outer[0]},
                 [&](const Values& v) { return Values{b(Op::kAdd, {v[0], v[1]})}; });
    };
    const tosa::Graph graph = b.Finish(is_nested ? For(b, n, {n}, count) : count({n}));
    const std::vector<Outcome> runs =
        RunInTurn(graph, {{{100}}, {{3}}}, {.options = {.limits = {.max_loop_iterations = 1000}}});
    EXPECT_TRUE(runs[0].error.contains("max_loop_iterations")) << runs[0].error;
    if (is_nested) {
      EXPECT_EQ(runs[1].outputs, std::vector<Numbers>{{3 + 3 * 4950}});
    }
  }
}

TEST(Loops, BranchesAndVariablesWorkInAndAroundACountedLoop) {
  tosa::Builder b;
  const ValueId n = b.Input(DType::kInt32, {1, 1});
  const uint32_t total = b.AddVariable("total", DType::kInt32, {1, 1});
  const auto keep = [&](const Values& v) { return Values{b(Op::kIdentity, {v[0]})}; };
  // Adds the counters below n, and to the variable all of them.
  const auto loop = [&](const Values& outer) {
    return For(b, Int(b, 5), outer, [&](const Values& v) {
      b.WriteVariable(total, b(Op::kAdd, {b.ReadVariable(total), v[1]}));
      const auto add = [&](const Values& w) { return Values{b(Op::kAdd, {w[0], v[1]})}; };
      return b.If(b(Op::kGreater, {n, v[1]}), {v[0]}, add, keep);
    });
  };
  const ValueId sum = b.If(b(Op::kGreater, {n, Int(b, 0)}), {Int(b, 100)}, loop, keep)[0];
  const std::vector<Outcome> runs = RunInTurn(b.Finish({sum, b.ReadVariable(total)}), {{{4}}, {{0}}, {{2}}});
  EXPECT_EQ(runs[0].outputs, (std::vector<Numbers>{{106}, {10}}));
  EXPECT_EQ(runs[1].outputs, (std::vector<Numbers>{{100}, {10}}));
  EXPECT_EQ(runs[2].outputs, (std::vector<Numbers>{{101}, {20}}));
}

TEST(Loops, ThePlanCheckFindsWhatACountedLoopMustNotDo) {
  const Plan sound = Checked(Recurrence(9));
  const std::function<void(Loop&)> faults[] = {
      [](Loop& loop) { loop.count = 0; },
      [](Loop& loop) { loop.count.reset(); },
      [](Loop& loop) { loop.body.dispatches[0].iteration = 7; },
      [](Loop& loop) { loop.swaps[0].second = loop.swaps[0].first; },
      [](Loop& loop) { loop.swaps[0].second.bytes /= 2; },
      [](Loop& loop) { loop.swaps[0].first.bytes = loop.swaps[0].second.bytes /= 2; },
      [](Loop& loop) { loop.swaps[0].second = {0, 0, loop.swaps[0].first.bytes}; }};
  for (const auto& fault : faults) {
    Plan plan = sound;
    fault(plan.run.loops[0]);
    EXPECT_FALSE(CheckPlan(plan, Hopper())) << &fault - faults;
  }
}

// A body of gathers, scatters and sums in any order, over two tables and two rows. Each is done on the host
// too.
class RandomLoop {
 public:
  static constexpr int64_t kRows = 6, kWidth = 3;

  explicit RandomLoop(uint32_t seed) : random_(seed), count_(3 + Pick(3)) {
    Values state;
    for (const int64_t rows : {kRows, kRows, int64_t{1}, int64_t{1}}) {
      state.push_back(b_.Input(DType::kInt32, {1, rows, kWidth}));
      inputs.push_back(RandomNumbers(DType::kInt8, rows * kWidth, random_()));
    }
    expected = inputs;
    const ValueId given = b_.Input(DType::kInt32, {1, 1});
    inputs.push_back({static_cast<double>(count_)});
    graph = b_.Finish(
        For(b_, seed % 3 == 0 ? given : Int(b_, count_), state, [&](const Values& v) { return Body(v); }));
    for (int64_t i = 0; i < count_; ++i) {
      std::vector<Numbers> values = expected;
      for (const Formula& formula : formulas_) values.push_back(formula(values, i));
      for (size_t j = 0; j < expected.size(); ++j) expected[j] = values[next_[j]];
    }
  }

  tosa::Graph graph;
  std::vector<Numbers> inputs, expected;

 private:
  using Formula = std::function<Numbers(const std::vector<Numbers>& values, int64_t i)>;

  size_t Pick(size_t count) { return random_() % count; }
  size_t Any(const std::vector<size_t>& places) {
    return Pick(2) == 0 ? places.back() : places[Pick(places.size())];
  }

  size_t Add(ValueId id, Formula formula) {
    ids_.push_back(id);
    formulas_.push_back(std::move(formula));
    return ids_.size() - 1;
  }

  Values Body(const Values& v) {
    ids_.assign(v.begin(), v.end() - 1);
    std::vector<size_t> versions[] = {{0}, {1}}, rows = {2, 3};
    for (int step = 0; step < 8; ++step) {
      std::vector<size_t>& own = versions[Pick(2)];
      const size_t table = Any(own), row = Any(rows), other = Any(rows), ahead = Pick(2), kind = Pick(3);
      const ValueId index = b_(Op::kAdd, {v.back(), Int(b_, static_cast<int64_t>(ahead))});
      if (kind == 0) {
        rows.push_back(Add(b_(Op::kGather, {ids_[table], index}), [=](const auto& values, int64_t i) {
          const auto first = values[table].begin() + (i + ahead) * kWidth;
          return Numbers(first, first + kWidth);
        }));
      } else if (kind == 1) {
        own.push_back(
            Add(b_(Op::kScatter, {ids_[table], index, ids_[row]}), [=](const auto& values, int64_t i) {
              Numbers result = values[table];
              std::ranges::copy(values[row], result.begin() + (i + ahead) * kWidth);
              return result;
            }));
      } else {
        const ValueId turned = b_(Op::kReverse, {ids_[other]}, {.axis = 2});
        rows.push_back(Add(b_(Op::kSub, {ids_[row], turned}), [=](const auto& values, int64_t) {
          Numbers result = values[row];
          for (int64_t j = 0; j < kWidth; ++j) result[j] -= values[other][kWidth - 1 - j];
          return result;
        }));
      }
    }
    next_ = {versions[0].back(), Any(versions[Pick(4) == 0 ? 0 : 1]), Any(rows), Any(rows)};
    return {ids_[next_[0]], ids_[next_[1]], ids_[next_[2]], ids_[next_[3]]};
  }

  std::mt19937 random_;
  const int64_t count_;
  tosa::Builder b_;
  Values ids_;
  std::vector<Formula> formulas_;
  std::vector<size_t> next_;
};

TEST(Loops, EveryReadSeesWhatItWouldWithCopies) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    const RandomLoop loop(seed);
    const compiler::Setup setup{.without = seed % 5 == 0 ? "all" : "",
                                .options = {.fusion = seed % 7 != 0, .poison = seed % 2 == 0}};
    EXPECT_EQ(RunGraph(loop.graph, loop.inputs, setup), loop.expected) << seed;
  }
}

}  // namespace
}  // namespace tosavk::compiler
