// A narrow model, whether converted or narrow in its file, keeps a tensor narrow unless that could overflow
// or lose a small constant. What grows, such as a square, an exponential or a sum, stays FP32, and so does
// all that is computed from it, until something bounded or a product takes it. So a norm or a softmax that
// the file spells out in single operators is computed in FP32 with no pattern to match. What uses.h finds to
// need FP32, and what the host computes for a converted model, is not narrowed either.
#include "onnx/precision.h"

#include <cmath>

#include "onnx/algebra/host_bytes.h"
#include "onnx/algebra/interval.h"
#include "onnx/algebra/narrowing.h"
#include "onnx/guards.h"

namespace tosavk::onnx {
namespace {

using enum DType;

bool IsReal(Value x) { return x && (x.type() == kFp32 || IsHalf(x.type())); }

bool IsOnHost(Value x) { return !x || (x.on_host() && x.builder().IsSmall(x.type(), x.count())); }

// An upper bound.
float PeakOfSymbolic(Value x) {
  double peak = 0;
  for (const Number& element : *x.state().elements) {
    const Number size = element.IsSymbolic() ? IntervalOf(element.ToRatio()->numerator).Peak() : element;
    if (std::isfinite(size.Real())) peak = std::max(peak, std::abs(size.Real()));
  }
  return static_cast<float>(peak);
}

float PeakOf(Value x) {
  constexpr int64_t kElementsPerWork = 256;
  if (x.symbolic()) return PeakOfSymbolic(x);
  x.builder().Spend(x.count().Pin() / kElementsPerWork);
  const std::span<const std::byte> floats = HostBytes(x);
  return x.builder().cache().Get(floats, "peak", [&] { return Peak(floats); });
}

// Small elements may underflow beside a large one, since they matter little in a sum with it. A narrow
// constant that is all subnormal does not fit either, as a device may flush it.
bool Fits(Value x, DType narrow) {
  if (x.type() == narrow && IsOnHost(x)) x = Widen(x);
  if (x.type() != kFp32 || !x.on_host()) return x.type() == narrow;
  const float peak = PeakOf(x), least_normal = narrow == kFp16 ? 0x1p-14F : 0x1p-126F;
  return peak == 0 || (peak >= least_normal && peak <= Largest(narrow));
}

// A mask near the end of the narrow type would overflow in a sum with scores, or with another mask.
bool HasMask(const Call& call, const Values& reals) {
  const auto is_mask = [&](Value x) {
    return (IsOnHost(x) || (x.known() && x.type() == kFp32)) && PeakOf(Widen(x)) > Largest(call.floats) / 4;
  };
  return call.use.is_score && std::ranges::any_of(reals, is_mask);
}

// x * x grows as a power does.
bool IsSquare(const Call& call) { return call.node.op == "Mul" && call[0].Is(call[1]); }

DType ResultType(const Operator& row, const Call& call, const Values& reals) {
  if (call.floats == kFp32 || (call.converts && std::ranges::all_of(call.inputs, IsOnHost)))
    return reals[0].type();
  if (row.precision == Precision::kCommon && HasMask(call, reals)) return kFp32;
  const auto is_narrow = [&](Value x) { return x.type() == call.floats; };
  const bool moves = row.flow == Flow::kMove || row.flow == Flow::kOwnMove;
  if (moves && std::ranges::all_of(reals, is_narrow)) return call.floats;
  if (row.precision == Precision::kGrowing || IsSquare(call) || call.use.IsWide()) return kFp32;
  const auto fits = [&](Value x) { return Fits(x, call.floats); };
  return row.precision == Precision::kBounded || std::ranges::all_of(reals, fits) ? call.floats : kFp32;
}

// An estimate will do if its last bit is hidden. Rounding to FP16 hides it; BF16's least normal number is
// FP32's too, and an estimate just under that is flushed. Erf, Tanh and Softmax hide it, and before those a
// correction would lengthen the epilogue of every GELU, and keep attention from fusing.
Accuracy AccuracyOf(const Operator& row, const Call& call, DType result) {
  if (row.flow == Flow::kPointwise && (result == kFp16 || call.use.sight < Use::Sight::kPlain))
    return Accuracy::kEstimate;
  return call.use.sight == Use::Sight::kStep ? Accuracy::kNearest : Accuracy::kExact;
}

Values Lower(const Operator& row, const Call& call, DType result) {
  const Accuracy outer = call.b.SetAccuracy(AccuracyOf(row, call, result));
  Values results = LowerGuarded(row, call);
  call.b.SetAccuracy(outer);
  return results;
}

Values CastReals(Values inputs, DType type) {
  for (Value& input : inputs) input = IsReal(input) ? Cast(input, type) : input;
  return inputs;
}

Values LowerNarrow(const Operator& row, Call call, const Values& reals) {
  if (IsProduct(row) && call.floats != kFp32 && call.use.width >= Use::Width::kSinceActivation) {
    call.floats = kFp32;
    call.inputs = CastReals(call.inputs, kFp32);
  }
  if (row.precision == Precision::kAsGiven || reals.empty()) return Lower(row, call, kFp32);
  const DType result = ResultType(row, call, reals);
  const bool is_common = row.precision == Precision::kCommon, is_narrow = call.floats != kFp32;
  if (is_narrow || !is_common) call.inputs = CastReals(call.inputs, is_common ? result : kFp32);
  Values results = Lower(row, call, result);
  if (results.empty() || !IsReal(results[0])) return results;
  if (!is_common) results[0] = Cast(results[0], result);
  // A small constant that was spread too wide for the host.
  if (is_narrow && row.flow == Flow::kMove && !call.use.IsWide() && !results[0].on_host() &&
      !HasMask(call, reals) && std::ranges::all_of(reals, [&](Value x) { return Fits(x, call.floats); })) {
    results[0] = Cast(results[0], call.floats);
  }
  return results;
}

}  // namespace

DType TypeInFile(Value x, DType floats) {
  if (x.type() == kFp32 && IsHalf(x.state().stands_for)) return x.state().stands_for;
  return x.type() == floats ? kFp32 : x.type();
}

Value StandingFor(Value x, DType type) {
  if (!x || x.type() != kFp32 || TypeInFile(x, kFp32) == (IsHalf(type) ? type : kFp32)) return x;
  Value::State state = x.state();
  state.stands_for = type;
  return x.builder().Add(std::move(state));
}

Values LowerInPrecision(const Operator& row, const Call& call) {
  Values reals;
  std::ranges::copy_if(call.inputs, std::back_inserter(reals), IsReal);
  const bool is_typed = row.role == Role::kTyped || row.role == Role::kSizes || row.role == Role::kRecurrence;
  const DType in_file = is_typed || reals.empty() ? kFp32 : TypeInFile(reals[0], call.floats);
  if (in_file == kFp32) return LowerNarrow(row, call, reals);
  // The file itself is narrow here.
  Call narrow = call;
  narrow.floats = in_file;
  narrow.converts = false;
  Values results = LowerNarrow(row, narrow, reals);
  // A norm's second and third results, its statistics, are FP32 in the file too.
  const bool is_all = row.precision == Precision::kAsGiven || row.precision == Precision::kCommon;
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = StandingFor(results[i], i == 0 || i > 2 || is_all ? in_file : kFp32);
  return results;
}

Value Factor(const Call& call, Value x) {
  if (call.floats == kFp32 || !IsReal(x)) return x;
  if (x.known() && x.type() == kFp32) {
    if (const float peak = PeakOf(x); peak > Largest(call.floats))
      Unsupported("a weight of {} does not fit in {}", peak, Name(call.floats));
  }
  return Cast(x, call.floats);
}

Value NarrowIfFits(const Call& call, Value x) {
  return call.floats != kFp32 && Fits(x, call.floats) ? Cast(x, call.floats) : x;
}

}  // namespace tosavk::onnx
