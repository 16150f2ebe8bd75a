// RNN, GRU and LSTM. The state is FP32.
//
// Both directions take each step together, as a batch of two, in which the reverse one has its sequence
// turned round. The input's share of the gates is computed for all steps beforehand. That leaves two kernels
// for a step: the product of the recurrence, and the pointwise work, or for some GRUs the second product.
#include "onnx/operators/activations.h"
#include "onnx/operators/iterate.h"
#include "onnx/operators/products.h"
#include "onnx/precision.h"
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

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
    activations.push_back(ActivationNamed(name));
    take(activations.back().alpha, "activation_alpha", alphas);
    take(activations.back().beta, "activation_beta", betas);
  }
  return activations;
}

// In DynamicQuantizeLSTM, the weights are 8-bit codes with their gates last, and inputs 8 to 11 are their
// scales and zero points.
bool IsQuantized(const Call& c) { return !IsFloat(c[1].type()); }

Value Times(const Call& c, Value x, Value weights) {
  if (!IsQuantized(c)) return MatMul(x, weights);
  const Values each_direction = QuantizeDynamically(Widen(x), {1, 2});
  return Multiply(c, Dequantize(each_direction[0], each_direction[1], each_direction[2]), weights);
}

// What the steps of a layer share. The first axis of each tensor is the direction.
struct Cell {
  const Call& c;
  Size hidden;
  std::vector<Activation> activations;
  size_t second_direction;  // Where its activations start.
  Value weights,
      bias;  // Of the recurrence, as [directions, hidden, gates * hidden] and [directions, 1, ...].

  Value Gates(Value x, int64_t first, int64_t count = 1) const {
    return Slice(x, -1, first * hidden, count * hidden);
  }

  // `h` as the recurrence multiplies it.
  Value Operand(Value h) const { return Cast(h, weights.type()); }

  Value Recur(Value operand, int64_t first, int64_t count) const {
    return Times(c, operand, Gates(weights, first, count)) + Gates(bias, first, count);
  }

  Value Activate(size_t index, Value x, bool clips = true) const {
    const double clip = clips ? c.Real("clip", INFINITY) : kInfinity;
    const auto apply = [&](const Activation& activation) {
      return activation.apply(Clamp(x, -clip, clip), activation.alpha.value_or(0),
                              activation.beta.value_or(0));
    };
    const Activation &first = activations.at(index), &second = activations.at(second_direction + index);
    if (first == second) return apply(first);
    return Select(Along(c.b.List({1, 0}, kBool), 0, 3), apply(first), apply(second));
  }
};

// Each takes the input's share of the gates, the hidden state as an operand, and the state. It gives the
// next.

Values RnnStep(const Cell& cell, Value x, Value operand, const Values&) {
  return {cell.Activate(0, x + cell.Recur(operand, 0, 1))};
}

Values GruStep(const Cell& cell, Value x, Value operand, const Values& state) {
  enum Gate : int64_t { kUpdate, kReset, kCandidate };
  const Value h = state[0];
  const bool resets_late = cell.c.Flag("linear_before_reset");
  // The gates are cut apart only after they are activated, so that all before is the first product's
  // epilogue.
  const int64_t count = resets_late ? 3 : 2;
  const Value recurred = cell.Recur(operand, 0, count);
  Value gates = cell.Activate(0, cell.Gates(x, 0, count) + recurred);
  if (!resets_late) gates = gates * Pad(h, 2, cell.hidden, 0, 1);
  const Value kept = cell.Gates(gates, kUpdate) * h, share = 1 - cell.Gates(gates, kUpdate);
  const Value reset = resets_late ? cell.Gates(gates, kReset) * cell.Gates(recurred, kCandidate)
                                  : cell.Recur(cell.Gates(cell.Operand(gates), kReset), kCandidate, 1);
  return {kept + share * cell.Activate(1, cell.Gates(x, kCandidate) + reset)};
}

Values LstmStep(const Cell& cell, Value x, Value operand, const Values& state) {
  enum Gate : int64_t { kInput, kOutput, kForget, kCandidate };
  const Value gates = x + cell.Recur(operand, 0, 4);
  const auto gate = [&](Gate index, Value memory) {
    const Value sum = cell.Gates(gates, index);
    return cell.Activate(
        0, cell.c.Has(7) ? sum + cell.Gates(Unsqueeze(Widen(cell.c[7]), 1), index) * memory : sum);
  };
  const Value input = gate(kInput, state[1]),
              forget = cell.c.Flag("input_forget") ? 1 - input : gate(kForget, state[1]);
  const Value memory = forget * state[1] + input * cell.Activate(1, cell.Gates(gates, kCandidate));
  const Value output = gate(kOutput, memory);
  return {output * cell.Activate(2, memory, false), memory};
}

struct Kind {
  Values (*step)(const Cell&, Value x, Value operand, const Values& state);
  int64_t gates, states;
  std::vector<std::string> activations;
};

// From [steps, directions, ...] in the order of time to that in which each direction takes its steps, or
// back.
Value TurnRound(Value x, std::string_view direction) {
  if (direction != "bidirectional") return direction == "reverse" ? Reverse(x, 0) : x;
  return Concat({Slice(x, 1, 0, 1), Reverse(Slice(x, 1, x.dim(1) - 1, 1), 0)}, 1);
}

// The last state, and then the hidden state at every step. `x` is [steps, batch, features].
Values RunSteps(const Call& c, const Kind& kind, Value x, std::string_view direction) {
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const Size hidden = c[2].dim(IsQuantized(c) ? 1 : 2), width = kind.gates * hidden, steps = x.dim(0),
             batch = x.dim(1);
  const auto own = [&](Value given) {
    Require(given.rank() > 0 && given.dim(0) >= directions, "an input lacks a direction");
    return Slice(given, 0, 0, directions);
  };
  const auto parameter = [&](size_t input) {
    return Reshape(own(c[input]), {directions, 1, Product(c[input].shape(), 1)});
  };
  const auto weights = [&](size_t input) {
    if (!IsQuantized(c)) return MoveAxis(own(Factor(c, c[input])), 1, 2);
    return Dequantize(own(c[input]), parameter(6 + 2 * input), parameter(7 + 2 * input));
  };
  const Value biases = c.Has(3) ? Unsqueeze(Widen(own(c[3])), 1) : Fill(c.b, kFp32, {1, 1, 2 * width}, 0);
  Cell cell{c, hidden, ActivationsOf(c, kind.activations), 0, weights(2), Slice(biases, 2, width, width)};
  if (directions == 2 && cell.activations.size() >= 2 * kind.activations.size())
    cell.second_direction = kind.activations.size();

  const Value rows =
      Reshape(MoveAxis(TurnRound(Unsqueeze(x, 1), direction), 1, 0), {directions, steps * batch, x.dim(2)});
  const Value projected =
      Reshape(Times(c, rows, weights(1)) + Slice(biases, 2, 0, width), {directions, steps, batch, width});
  const Value lengths = c.Has(4) ? Unsqueeze(Lengths(c[4], steps), 1) : Value();
  // Positive for the steps that a row takes.
  const Value left = lengths ? TurnRound(lengths - Along(Iota(c.b, steps), 0, 4), direction) : Value();

  Values state;
  for (int64_t i = 0; i < kind.states; ++i) {
    state.push_back(c.Has(5 + i) ? Widen(own(MoveAxis(c[5 + i], c.Flag("layout") ? 1 : 0, 0)))
                                 : Fill(c.b, kFp32, {directions, batch, hidden}, 0));
  }
  // A narrow operand is further state, so that the kernel which computes it also rounds it.
  const bool is_narrow = cell.weights.type() != kFp32;
  if (is_narrow) state.push_back(cell.Operand(state[0]));
  const auto step = [&](Value index, const Values& now) {
    const Value is_real = left ? Expand(Take(left, 0, index), now[0].shape()) > 0 : c.b.Scalar(kBool, 1);
    Values next = kind.step(cell, Take(projected, 1, index), is_narrow ? now.back() : now[0], now);
    const Value emitted = Select(is_real, next[0], 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = Select(is_real, next[i], now[i]);
    if (is_narrow) next.push_back(cell.Operand(next[0]));
    next.push_back(emitted);
    return next;
  };
  Values results = Iterate(c.b, steps, state, step);
  if (is_narrow) results.erase(results.begin() + kind.states);
  // ONNX Runtime gives a row that takes no step zeros, and not its first state.
  for (int64_t i = 0; i < kind.states && lengths; ++i) results[i] = Select(lengths > 0, results[i], 0);
  results.back() = TurnRound(results.back(), direction);
  return results;
}

Values Layer(const Call& c, const Kind& kind) {
  const bool is_batch_first = c.Flag("layout");
  const std::string_view direction = c.Choice("direction", {"forward", "reverse", "bidirectional"});
  Require(c[0].rank() == 3 && c[1].rank() == 3 && c[2].rank() == 3,
          "its input and weights must have three axes");
  const Value x = MoveAxis(Factor(c, c[0]), is_batch_first ? 1 : 0, 0);
  Values results = RunSteps(c, kind, x, direction);
  std::ranges::rotate(results, results.end() - 1);
  for (Value& result : results) result = Cast(is_batch_first ? MoveAxis(result, -2, 0) : result, x.type());
  return results;
}

Values Lstm(const Call& c) { return Layer(c, {LstmStep, 4, 2, {"Sigmoid", "Tanh", "Tanh"}}); }

// clang-format off
constexpr Operator kRows[] = {
    {"GRU", [](const Call& c) { return Layer(c, {GruStep, 3, 1, {"Sigmoid", "Tanh"}}); }, kAsGiven, kOther, {}, Role::kProduct},
    {"LSTM", Lstm, kAsGiven, kOther, {}, Role::kProduct},
    {"RNN", [](const Call& c) { return Layer(c, {RnnStep, 1, 1, {"Tanh"}}); }, kAsGiven, kOther, {}, Role::kProduct},
    {"com.microsoft.DynamicQuantizeLSTM", Lstm, kAsGiven, kOther, {}, Role::kProduct},
};
// clang-format on

}  // namespace

Rows Recurrent() { return kRows; }

}  // namespace tosavk::onnx::operators
