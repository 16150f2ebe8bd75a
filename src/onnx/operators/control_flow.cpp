// Branches and loops. What is known on the host is decided there.
#include "onnx/algebra/interval.h"
#include "onnx/operators/iterate.h"
#include "onnx/operators/scan.h"
#include "onnx/operators/staged_loop.h"
#include "onnx/precision.h"
#include "onnx/scope.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

// Of the file, in all the iterations of a loop that the host takes.
constexpr size_t kMaxUnrolledNodes = 8192;

Value Condition(Value x) {
  Require(x.type() == kBool, "its condition must be a bool");
  return Reshape(x, {});
}

// In a narrow model, FP32 is what any two branches or iterations can agree on.
Values Widened(const Call& c, Values values) {
  for (Value& value : values) value = value ? StandingFor(Widen(value), TypeInFile(value, c.floats)) : value;
  return values;
}

// Only in a handler. It passes on a refusal with no line, whose cause is an earlier node.
Error FirstOf(const Refusals& refusals) {
  if (refusals.errors.empty()) throw;
  return refusals.errors[0];
}

Values If(const Call& c) {
  const auto take = [&](Value condition) {
    return c.Run(condition.At(0) != 0 ? "then_branch" : "else_branch", {});
  };
  const Value condition = Condition(c[0]);
  if (condition.on_host()) return take(condition);
  const auto branch = [&](std::string_view name) {
    return [&c, name] { return Widened(c, c.Run(name, {})); };
  };
  // Branches that the device cannot take pin the sizes that their condition follows from, if it does.
  // Otherwise the host reads it.
  const auto pinned = [&](const Error& why) {
    const Value decided = c.scope.Pinned(c[0]);
    if (!decided.known()) c.AskFor(0, why);
    return take(decided);
  };
  try {
    return Branch(condition, branch("then_branch"), branch("else_branch"));
  } catch (const Refusal& refusal) {
    return pinned(refusal.error);
  } catch (const Refusals& refusals) {
    return pinned(FirstOf(refusals));
  }
}

class Loop {
 public:
  explicit Loop(const Call& c)
      : c_(c),
        limit_(c.Has(0) ? Reshape(Saturate(c[0]), {}) : c.b.Scalar(kInt32, INT32_MAX)),
        goes_on_(c.Has(1) ? Condition(c[1]) : c.b.Scalar(kBool, 1)),
        state_(c.inputs.begin() + std::min<ptrdiff_t>(2, std::ssize(c.inputs)), c.inputs.end()) {}

  Values Run() {
    const Loop start = *this;
    try {
      try {
        return InOneStage();
      } catch (const TooLong&) {
        return Loop(c_).OnDeviceOrLater(c_.b.Scalar(kInt32, 0));
      }
    } catch (const Deferral& deferral) {
      if (!std::holds_alternative<Inline>(deferral.need)) throw;
      StageLoop(c_, start.limit_, start.goes_on_, start.state_, deferral.error);
    }
  }

 private:
  // Unrolling it would make too large a graph.
  struct TooLong {};

  // Iterations are taken on the host for as long as it knows whether there is another.
  Values InOneStage() {
    std::vector<Values> iterations;
    for (;;) {
      const Value iteration = c_.b.Scalar(kInt32, iterations.size());
      if (iterations.size() == 1 && limit_.symbolic()) {
        if (Is(goes_on_, 1) && c_.Has(0) && (IsCounted() || AlwaysGoesOn())) return Counted();
        if (goes_on_.on_host()) limit_ = c_.scope.Pinned(limit_);
      }
      const Value within = iteration < limit_;
      if (Is(within, 0) || Is(goes_on_, 0)) break;
      if (!within.on_host() || !goes_on_.on_host()) return OnDeviceOrLater(iteration);
      if (iterations.size() == 1 && IsCounted() && limit_.At(0) > kMaxUnrolled) return Counted();
      if (iterations.empty()) initial_ = state_;
      iterations.push_back(Take(iteration, state_));
      state_.assign(iterations.back().begin(), iterations.back().begin() + std::ssize(state_));
    }
    return iterations.empty() ? WithoutIterations(c_, state_) : Collected(iterations, state_.size());
  }

  static bool Is(Value condition, Number value) { return condition.on_host() && condition.At(0) == value; }

  bool Emits() const { return c_.outputs() > state_.size(); }

  // The results of one iteration, less the condition, which goes to `goes_on_`.
  Values Take(Value iteration, Values arguments) {
    arguments.insert(arguments.begin(), {Cast(iteration, kInt64), c_.b.Scalar(kBool, 1)});
    Values results = c_.Run("body", arguments);
    Require(results.size() > state_.size(), "its body has too few outputs");
    if (iteration.on_host() && ++unrolled_ > kMaxUnrolled &&
        unrolled_ * c_.Find("body")->graph->nodes.size() > kMaxUnrolledNodes &&
        !std::ranges::all_of(results, [](Value x) { return x && x.on_host(); }))
      throw TooLong{};
    if (c_.Has(1)) goes_on_ = Condition(results[0]);
    passes_condition_ = results[0].Is(arguments[1]);
    results.erase(results.begin());
    return results;
  }

  // Whether only the limit can end it.
  bool IsCounted() const { return c_.Has(0) && (!c_.Has(1) || passes_condition_); }

  // Whether the body's condition is true whatever the iteration and the state.
  bool AlwaysGoesOn() const {
    try {
      Values arguments = {Cast(c_.b.StandIn(kInt32, {}), kInt64), c_.b.Scalar(kBool, 1)};
      for (const Value x : state_) {
        const Value words = c_.b.StandIn(Is64Bit(x.type()) ? kInt32 : x.type(), x.shape());
        arguments.push_back(Cast(words, x.type()));
      }
      return Is(c_.Run("body", arguments).at(0), 1);
    } catch (const Refusal&) {
      return false;
    } catch (const Refusals&) {
      return false;
    }
  }

  Values Counted() {
    return Iterate(c_.b, limit_.At(0).ToSize(), initial_,
                   [&](Value iteration, const Values& state) { return Take(iteration, state); });
  }

  // What the device cannot do may work once the host knows the limit, and otherwise in a stage for each
  // iteration.
  Values OnDeviceOrLater(Value first_iteration) {
    Error why;
    try {
      return OnDevice(first_iteration);
    } catch (const Refusal& refusal) {
      why = refusal.error;
    } catch (const Refusals& refusals) {
      why = FirstOf(refusals);
    }
    if (!limit_.on_host()) c_.AskFor(0, why);
    throw Deferral{{why}, Inline{}};
  }

  Values OnDevice(Value first_iteration) {
    if (Emits()) Unsupported("its shape depends on data: the number of iterations is not known");
    Values state = Widened(c_, state_);
    state.insert(state.end(), {first_iteration, goes_on_});
    const size_t iteration = state_.size();
    const auto body = [&](const Values& now) {
      Values next = Take(Within(now[iteration], {0, INT32_MAX - 1}), {now.begin(), now.end() - 2});
      next.resize(iteration);
      next.insert(next.end(), {now[iteration] + 1, c_.Has(1) ? goes_on_ : now.back()});
      return AsTypesOf(next, now);
    };
    return While(
        state, [&](const Values& now) { return Values{now.back() & (now[iteration] < limit_)}; }, body);
  }

  const Call& c_;
  Value limit_, goes_on_;
  Values state_, initial_;
  bool passes_condition_ = false;
  size_t unrolled_ = 0;
};

// clang-format off
constexpr Operator kRows[] = {
    {"If", If, kAsGiven, kOther, "In stages, if the condition depends on data and the branches differ in shape", Role::kTyped},
    {"Loop", [](const Call& c) { return Loop(c).Run(); }, kAsGiven, kOther,
     "In stages, if a shape in its body depends on data. Also if it has scan outputs or changes a shape, and its trip count depends on data or is too large to unroll", Role::kTyped},
    {"Scan", Scan, kAsGiven, kOther, "In stages, if a shape in its body depends on data", Role::kTyped},
};
// clang-format on

}  // namespace

Rows ControlFlow() { return kRows; }

}  // namespace tosavk::onnx::operators
