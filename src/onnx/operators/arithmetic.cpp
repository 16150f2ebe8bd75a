// Arithmetic, logic and casts.
#include "onnx/algebra/interval.h"
#include "onnx/algebra/soft_float.h"
#include "onnx/algebra/words.h"
#include "onnx/precision.h"
#include "onnx/quantized.h"
#include "onnx/scope.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

template <Op kOp>
Value Unary(const Call& c) {
  return Apply(kOp, c[0]);
}

// Of any number of inputs.
template <Op kOp>
Value Chain(const Call& c) {
  Value result = c[0];
  for (size_t i = 1; i < c.inputs.size(); ++i)
    result = kOp == Op::kMaximum   ? Max(result, c[i])
             : kOp == Op::kMinimum ? Min(result, c[i])
                                   : Apply(kOp, result, c[i]);
  return result;
}

// Long division takes hundreds of operations, but 64-bit integers are seldom large. Where there are many, it
// pays to look first whether 32 bits will do for all.
Value Dividing(const Call& c, Value (*divide)(Value, Value)) {
  constexpr int64_t kMany = 1 << 20;
  const Size count = CheckedCount(Broadcast(c[0].shape(), c[1].shape()));
  if (c[0].type() != c[1].type() || !IsInteger(c[1].type()) || !IsWide(c[1]) || c[1].on_host() ||
      count.Typical() < kMany)
    return divide(c[0], c[1]);
  const Interval small{IsUnsigned(c[0].type()) ? 0 : -0x1p30, 0x1p30};
  const auto fits = [&](Value x) { return (x >= small.low) & (x <= small.high); };
  const auto narrow = [&](Value x) { return FromWords(x.type(), LowWord(x), {}, small); };
  return Branch(
      Reduce(Op::kMinimum, Reshape(fits(c[0]) & fits(c[1]), {count}), {0}),
      [&] { return Values{divide(narrow(c[0]), narrow(c[1]))}; },
      [&] { return Values{divide(c[0], c[1])}; })[0];
}

// RECIPROCAL is exact wherever it can be, but only nearly always the nearest.
Value Sign(const Call& c) {
  const Value x = c[0], positive = Select(x > 0, 1, x);
  return IsUnsigned(x.type()) ? positive : Select(x < 0, -1, positive);
}

// Since opset 21 these also take integers.
template <Value (*kRound)(Value)>
Value Whole(const Call& c) {
  return IsFloat(c[0].type()) ? kRound(c[0]) : c[0];
}

Value Ceil(Value x) { return Apply(Op::kCeil, x); }

Value IsInf(const Call& c) {
  const Value x = StorageBits(c[0].type()) == 8 ? Cast(c[0], kFp32) : c[0], never = c.b.Scalar(kBool, 0);
  return Expand((c.Flag("detect_positive", true) ? Equal(x, kInfinity) : never) |
                    (c.Flag("detect_negative", true) ? Equal(x, -kInfinity) : never),
                x.shape());
}

// An amount outside the width shifts every bit out.
Value BitShift(const Call& c) {
  const Value x = c[0], amount = c[1];
  const bool is_left = c.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  const Number last = StorageBits(x.type()) - 1;
  const Value is_inside = (amount >= 0) & (amount <= last);
  const Value held = Within(Select(is_inside, amount, last), {0, last});
  if (!is_left && !IsUnsigned(x.type())) return Apply(Op::kArithmeticRightShift, x, held);
  return Select(is_inside, Apply(is_left ? Op::kLogicalLeftShift : Op::kLogicalRightShift, x, held), 0);
}

Value CastTo(const Call& c, DType type) {
  // The host has every function in FP64, but a table of phases is not worth a plan for each length.
  const bool pins =
      type == kFp64 && !c[0].on_host() && (c[0].count().IsFixed() || c.use.width != Use::Width::kPhase);
  Value x = pins ? c.scope.Pinned(c[0]) : c[0];
  if (x.type() == kFp64 && !x.on_host() && IsFloat(type) && type != kFp64) x = RoundToFp32(x);
  const bool converts = c.converts && type == kFp32 && !x.on_host() && !c.use.IsWide();
  // Wider integers, such as positions, need FP32 to stay exact.
  if (converts && (x.type() == c.floats || StorageBits(x.type()) <= 8)) type = c.floats;
  if (IsFloat(type) && StorageBits(type) == 8 && x.type() != type && c.Flag("saturate", true))
    x = Clamp(Cast(x, kFp32), -Largest(type), Largest(type));
  return StandingFor(Cast(x, type), kFp32);
}

Value CastLike(const Call& c) { return CastTo(c, TypeInFile(c[1], c.floats)); }

Value BitCast(const Call& c) {
  const Value x = Cast(c.scope.Pinned(c[0]), TypeInFile(c[0], kFp32));
  const DType type = c.Type("to");
  Require(StorageBits(type) == StorageBits(x.type()) || c.floats != kFp32, "the two types differ in width");
  if (StorageBits(type) != StorageBits(x.type()) || StorageBits(type) == 4 ||
      (!x.known() && StorageBits(type) != 64 && tosa::StoredType(type) != tosa::StoredType(x.type())))
    Unsupported("TOSA cannot read the bits of {} as {}", Name(x.type()), Name(type));
  return Reinterpret(x, type);
}

Value Acosh(const Call& c) {
  const Value x = c[0], t = x - 1;
  return Select(x > (x.type() == kFp64 ? 0x1p28 : 0x1p12), Log(x) + std::log(2.0),
                Select(x < 1, kNan, Log1p(t + Sqrt(t * (t + 2)))));
}

// clang-format off
constexpr Operator kRows[] = {
    {"Abs", [](const Call& c) { return Abs(c[0]); }, kCommon, kPointwise},
    {"Acos", [](const Call& c) { return Atan(Sqrt((1 - c[0]) * Reciprocal(1 + c[0]))) * 2; }, kRounded, kPointwise},
    {"Acosh", Acosh, kRounded, kPointwise},
    {"Add", [](const Call& c) { return AddQuantized(c[0], c[1]); }, kCommon, kPointwise, {}, Role::kGuard},
    {"And", Chain<Op::kBitwiseAnd>},
    {"Asin", [](const Call& c) { return Atan(c[0] * Rsqrt((1 - c[0]) * (1 + c[0]))); }, kRounded, kPointwise},
    {"Asinh", [](const Call& c) { return Asinh(c[0]); }, kRounded, kPointwise},
    {"Atan", [](const Call& c) { return Atan(c[0]); }, kBounded, kPointwise},
    {"Atanh", [](const Call& c) { return Atanh(c[0]); }, kRounded, kPointwise},
    {"BitCast", BitCast, kAsGiven, kOther, "Between integers or types of 64 bits, or of a constant", Role::kTyped},
    {"BitShift", BitShift},
    {"BitwiseAnd", Chain<Op::kBitwiseAnd>},
    {"BitwiseNot", [](const Call& c) { return ~c[0]; }},
    {"BitwiseOr", Chain<Op::kBitwiseOr>},
    {"BitwiseXor", Chain<Op::kBitwiseXor>},
    {"Cast", [](const Call& c) { return CastTo(c, c.Type("to")); }, kAsGiven, kStep, {}, Role::kTyped},
    {"CastLike", CastLike, kAsGiven, kStep, {}, Role::kTyped},
    {"Ceil", Whole<Ceil>, kCommon, kStep},
    {"Cos", Unary<Op::kCos>, kBounded, kStep, {}, Role::kPeriodic},
    {"Cosh", [](const Call& c) { return Cosh(c[0]); }, kGrowing, kPointwise},
    {"Div", [](const Call& c) { return Dividing(c, [](Value a, Value b) { return a / b; }); }, kRounded, kPointwise},
    {"Equal", [](const Call& c) { return Equal(c[0], c[1]); }, kCommon, kStep, {}, Role::kGuard},
    {"Erf", Unary<Op::kErf>, kBounded, kPointwise, {}, Role::kSquash},
    {"Exp", Unary<Op::kExp>, kGrowing, kPointwise, {}, Role::kExponential},
    {"Expm1", [](const Call& c) { return Expm1(c[0]); }, kGrowing, kPointwise, {}, Role::kExponential},
    {"Floor", Whole<Floor>, kCommon, kStep},
    {"Greater", [](const Call& c) { return c[0] > c[1]; }, kCommon, kStep, {}, Role::kGuard},
    {"GreaterOrEqual", [](const Call& c) { return c[0] >= c[1]; }, kCommon, kStep, {}, Role::kGuard},
    {"IsInf", IsInf},
    {"IsNaN", [](const Call& c) { return IsNan(StorageBits(c[0].type()) == 8 ? Cast(c[0], kFp32) : c[0]); }},
    {"Less", [](const Call& c) { return c[0] < c[1]; }, kCommon, kStep, {}, Role::kGuard},
    {"LessOrEqual", [](const Call& c) { return c[0] <= c[1]; }, kCommon, kStep, {}, Role::kGuard},
    {"Log", Unary<Op::kLog>, kRounded, kPointwise, {}, Role::kLogarithm},
    {"Log1p", [](const Call& c) { return Log1p(c[0]); }, kRounded, kPointwise, {}, Role::kLogarithm},
    {"Max", Chain<Op::kMaximum>, kCommon, kPointwise, {}, Role::kGuard},
    {"Mean", [](const Call& c) { return Chain<Op::kAdd>(c) / c.inputs.size(); }, kRounded, kPointwise},
    {"Min", Chain<Op::kMinimum>, kCommon, kPointwise, {}, Role::kGuard},
    {"Mod", [](const Call& c) { return Dividing(c, c.Flag("fmod") ? Remainder : Modulo); }, kRounded, kStep,
     "A quotient of floats over 2^60 fails the run"},
    {"Mul", [](const Call& c) { return MultiplyQuantized(c[0], c[1]); }, kCommon, kPointwise},
    {"Neg", [](const Call& c) { return -c[0]; }, kCommon, kPointwise},
    {"Not", [](const Call& c) { return ~c[0]; }, kAsGiven, kPointwise},
    {"Or", Chain<Op::kBitwiseOr>},
    {"Pow", [](const Call& c) { return Pow(c[0], c[1]); }, kGrowing, kPointwise},
    {"Reciprocal", [](const Call& c) { return Inverse(c[0]); }, kGrowing, kPointwise},
    {"Round", Whole<Round>, kRounded, kStep},
    {"Sign", Sign, kCommon, kStep},
    {"Sin", Unary<Op::kSin>, kBounded, kStep, {}, Role::kPeriodic},
    {"Sinh", [](const Call& c) { return Sinh(c[0]); }, kGrowing, kPointwise},
    {"Sqrt", [](const Call& c) { return Sqrt(c[0]); }, kRounded, kPointwise},
    {"Sub", [](const Call& c) { return AddQuantized(c[0], c[1], Op::kSub); }, kCommon, kPointwise, {}, Role::kGuard},
    {"Sum", Chain<Op::kAdd>, kRounded, kPointwise, {}, Role::kGuard},
    {"Tan", [](const Call& c) { return Apply(Op::kSin, c[0]) * Reciprocal(Apply(Op::kCos, c[0])); }, kGrowing, kPointwise, {}, Role::kPeriodic},
    {"Tanh", Unary<Op::kTanh>, kBounded, kPointwise, {}, Role::kSquash},
    {"Where", [](const Call& c) { return Select(c[0], c[1], c[2]); }, kCommon, kPointwise, {}, Role::kGuard},
    {"Xor", Chain<Op::kBitwiseXor>},
};
// clang-format on

}  // namespace

Rows Arithmetic() { return kRows; }

}  // namespace tosavk::onnx::operators
