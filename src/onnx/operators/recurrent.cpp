// RNN, GRU and LSTM. The state is FP32.
#include <strings.h>
#include "onnx/operators/activations.h"
#include "onnx/operators/iterate.h"
#include "onnx/precision.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

struct Activation {
  const char* name;
  Value (*apply)(Value x, Number alpha, Number beta);
  std::optional<float> alpha, beta;  // The defaults of those that it takes.
};

// clang-format off
constexpr Activation kActivations[] = {
    {"Affine", [](Value x, Number alpha, Number beta) { return x * alpha + beta; }, 1, 0},
    {"Elu", [](Value x, Number alpha, Number) { return Elu(x, alpha); }, 1},
    {"HardSigmoid", HardSigmoid, 0.2, 0.5},
    {"LeakyRelu", [](Value x, Number alpha, Number) { return LeakyRelu(x, alpha); }, 0.01},
    {"Relu", [](Value x, Number, Number) { return Max(x, 0); }},
    {"ScaledTanh", [](Value x, Number alpha, Number beta) { return Tanh(x * beta) * alpha; }, 1, 1},
    {"Sigmoid", [](Value x, Number, Number) { return Sigmoid(x); }},
    {"Softplus", [](Value x, Number, Number) { return Softplus(x); }},
    {"Softsign", [](Value x, Number, Number) { return Softsign(x); }},
    {"Tanh", [](Value x, Number, Number) { return Tanh(x); }},
    {"ThresholdedRelu", [](Value x, Number alpha, Number) { return ThresholdedRelu(x, alpha); }, 1},
};
// clang-format on

// Each takes the next alpha and beta of the node's lists, if it has use for them.
std::vector<Activation> ActivationsOf(const Call& c, std::vector<std::string> names) {
  if (const Attribute* given = c.Find("activations"); given && !given->texts.empty()) names = given->texts;
  c.b.Spend(std::ssize(names));
  size_t alphas = 0, betas = 0;
  const auto take = [&](std::optional<float>& parameter, std::string_view list, size_t& used) {
    if (const Attribute* given = c.Find(list); parameter && given && used < given->reals.size())
      parameter = given->reals[used++];
  };
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const auto* row = std::ranges::find_if(
        kActivations, [&](const Activation& a) { return strcasecmp(a.name, name.c_str()) == 0; });
    if (row == std::end(kActivations)) Unsupported("the activation {} is not supported", Quote(name));
    activations.push_back(*row);
    take(activations.back().alpha, "activation_alpha", alphas);
    take(activations.back().beta, "activation_beta", betas);
  }
  return activations;
}

// One direction of a layer.
struct Cell {
  const Call& c;
  int64_t direction, hidden;
  std::vector<Activation> activations;
  Value weights, bias;  // Of the recurrence, as [hidden, gates * hidden] and [gates * hidden].

  Value Gates(Value x, int64_t first, int64_t count = 1) const {
    return Slice(x, -1, first * hidden, count * hidden);
  }

  Value Recur(Value h, int64_t first, int64_t count) const {
    return MatMul(Cast(h, weights.type()), Gates(weights, first, count)) + Gates(bias, first, count);
  }

  Value Activate(size_t index, Value x, bool clips = true) const {
    const Activation& activation = activations.at(index);
    const Number clip = clips ? c.Real("clip", INFINITY) : kInfinity;
    return activation.apply(Clamp(x, -clip, clip), activation.alpha.value_or(0), activation.beta.value_or(0));
  }
};

// Each takes the input's share of the gates, and gives the next state.

Values RnnStep(const Cell& cell, Value x, const Values& state) {
  return {cell.Activate(0, x + cell.Recur(state[0], 0, 1))};
}

Values GruStep(const Cell& cell, Value x, const Values& state) {
  const Value h = state[0];
  const bool resets_late = cell.c.Flag("linear_before_reset");
  const Value recurred = cell.Recur(h, 0, resets_late ? 3 : 2);
  const auto gate = [&](int64_t index) {
    return cell.Activate(0, cell.Gates(x, index) + cell.Gates(recurred, index));
  };
  const Value update = gate(0), reset = gate(1);
  const Value fresh = cell.Activate(
      1, cell.Gates(x, 2) + (resets_late ? reset * cell.Gates(recurred, 2) : cell.Recur(reset * h, 2, 1)));
  return {(1 - update) * fresh + update * h};
}

Values LstmStep(const Cell& cell, Value x, const Values& state) {
  enum Gate : int64_t { kInput, kOutput, kForget, kCandidate };
  const Value gates = x + cell.Recur(state[0], 0, 4);
  const auto gate = [&](Gate index, Value memory) {
    const Value sum = cell.Gates(gates, index);
    return cell.Activate(
        0, cell.c.Has(7) ? sum + cell.Gates(Widen(Pick(cell.c[7], 0, cell.direction)), index) * memory : sum);
  };
  const Value input = gate(kInput, state[1]),
              forget = cell.c.Flag("input_forget") ? 1 - input : gate(kForget, state[1]);
  const Value memory = forget * state[1] + input * cell.Activate(1, cell.Gates(gates, kCandidate));
  return {gate(kOutput, memory) * cell.Activate(2, memory, false), memory};
}

struct Kind {
  Values (*step)(const Cell&, Value x, const Values& state);
  int64_t gates, states;
  std::vector<std::string> activations;
};

// The last state, and then the hidden state at every step. `x` is [steps, batch, features].
Values RunDirection(const Call& c, const Kind& kind, Value x, int64_t direction, bool is_reverse) {
  const int64_t hidden = c[2].dim(2), width = kind.gates * hidden, steps = x.dim(0);
  const auto weights = [&](size_t input) { return MoveAxis(Pick(Factor(c, c[input]), 0, direction), 0, 1); };
  const Value biases = c.Has(3) ? Widen(Pick(c[3], 0, direction)) : Fill(c.b, kFp32, {2 * width}, 0);
  Cell cell{
      c, direction, hidden, ActivationsOf(c, kind.activations), weights(2), Slice(biases, 0, width, width)};
  if (const size_t own = kind.activations.size(); direction == 1 && cell.activations.size() >= 2 * own)
    cell.activations.erase(cell.activations.begin(), cell.activations.begin() + static_cast<ptrdiff_t>(own));

  const Value projected = MatMul(x, weights(1)) + Slice(biases, 0, 0, width);
  Values state;
  for (int64_t i = 0; i < kind.states; ++i)
    state.push_back(c.Has(5 + i) ? Widen(Pick(c[5 + i], c.Flag("layout") ? 1 : 0, direction))
                                 : Fill(c.b, kFp32, {x.dim(1), hidden}, 0));
  const Value lengths = c.Has(4) ? Unsqueeze(Lengths(c[4], steps), 1) : Value();
  Values results = Iterate(c.b, steps, state, [&](Value turn, const Values& now) {
    const Value step = is_reverse ? steps - 1 - turn : turn;
    const Value is_real = lengths ? step < lengths : c.b.Scalar(kBool, 1);
    Values next = kind.step(cell, Take(projected, 0, step), now);
    next.push_back(Select(is_real, next[0], 0));
    for (size_t i = 0; i < now.size(); ++i) next[i] = Select(is_real, next[i], now[i]);
    return next;
  });
  // ONNX Runtime gives a row that takes no step zeros, and not its first state.
  for (int64_t i = 0; i < kind.states && lengths; ++i) results[i] = Select(lengths > 0, results[i], 0);
  if (is_reverse) results.back() = Reverse(results.back(), 0);
  return results;
}

Values Layer(const Call& c, const Kind& kind) {
  const bool is_batch_first = c.Flag("layout");
  const std::string_view direction = c.Choice("direction", {"forward", "reverse", "bidirectional"});
  Require(c[0].rank() == 3 && c[1].rank() == 3 && c[2].rank() == 3,
          "its input and weights must have three axes");
  const Value x = MoveAxis(Factor(c, c[0]), is_batch_first ? 1 : 0, 0);
  std::vector<Values> directions = {RunDirection(c, kind, x, 0, direction == "reverse")};
  if (direction == "bidirectional") directions.push_back(RunDirection(c, kind, x, 1, true));
  Values results = Collected(directions, 0);
  std::ranges::rotate(results, results.end() - 1);
  results[0] = MoveAxis(results[0], 0, 1);
  for (Value& result : results) result = Cast(is_batch_first ? MoveAxis(result, -2, 0) : result, x.type());
  return results;
}

// clang-format off
constexpr Operator kRows[] = {
    {"GRU", [](const Call& c) { return Layer(c, {GruStep, 3, 1, {"Sigmoid", "Tanh"}}); }, kAsGiven, kOther, {}, Role::kProduct},
    {"LSTM", [](const Call& c) { return Layer(c, {LstmStep, 4, 2, {"Sigmoid", "Tanh", "Tanh"}}); }, kAsGiven, kOther, {}, Role::kProduct},
    {"RNN", [](const Call& c) { return Layer(c, {RnnStep, 1, 1, {"Tanh"}}); }, kAsGiven, kOther, {}, Role::kProduct},
};
// clang-format on

}  // namespace

Rows Recurrent() { return kRows; }

}  // namespace tosavk::onnx::operators
