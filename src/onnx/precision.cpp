// A converted model keeps a tensor narrow unless that could overflow or lose a small constant. What grows,
// such as a square, an exponential or a sum, stays FP32, and so does all that is computed from it, until
// something bounded or a product takes it. So a norm or a softmax that the file spells out in single
// operators is computed in FP32 with no pattern to match. What leads to a floor or a sine, and what the
// host computes, is not narrowed either.
#include "onnx/precision.h"

#include "onnx/algebra/narrowing.h"

namespace tosavk::onnx {
namespace {

using enum DType;

bool IsReal(Value x) { return x && (x.type() == kFp32 || IsHalf(x.type())); }

bool IsOnHost(Value x) { return !x || (x.known() && x.builder().IsSmall(x.type(), x.count())); }

float PeakOf(Value x) {
  constexpr int64_t kElementsPerWork = 256;
  x.builder().Spend(x.count() / kElementsPerWork);
  return Peak(x.state().data.bytes);
}

// Small elements may underflow beside a large one, since they matter little in a sum with it.
bool Fits(Value x, DType narrow) {
  if (x.type() != kFp32 || !x.known()) return x.type() == narrow;
  const float peak = PeakOf(x), least_normal = narrow == kFp16 ? 0x1p-14F : 0x1p-126F;
  return peak == 0 || (peak >= least_normal && peak <= Largest(narrow));
}

// x * x grows as a power does.
bool IsSquare(const Call& call) { return call.node.op == "Mul" && call[0].Is(call[1]); }

DType ResultType(Precision precision, const Call& call, const Values& reals) {
  if (call.floats == kFp32 || std::ranges::all_of(call.inputs, IsOnHost)) return reals[0].type();
  if (precision == Precision::kGrowing || IsSquare(call) || call.is_sharp) return kFp32;
  const auto fits = [&](Value x) { return Fits(x, call.floats); };
  return precision == Precision::kBounded || std::ranges::all_of(reals, fits) ? call.floats : kFp32;
}

}  // namespace

Values LowerInPrecision(const Operator& row, const Call& call) {
  Values reals;
  std::ranges::copy_if(call.inputs, std::back_inserter(reals), IsReal);
  if (row.precision == Precision::kAsGiven || reals.empty()) return row.lower(call);
  const DType result = ResultType(row.precision, call, reals);
  const bool is_common = row.precision == Precision::kCommon, converts = call.floats != kFp32;
  Values inputs = call.inputs;
  for (Value& input : inputs) {
    if (IsReal(input) && (converts || !is_common)) input = Cast(input, is_common ? result : kFp32);
  }
  Values results = row.lower(call.With(std::move(inputs)));
  if (results.empty() || !IsReal(results[0])) return results;
  if (!is_common) results[0] = Cast(results[0], result);
  // A small constant that was spread too wide for the host.
  if (converts && row.flow == Flow::kMove && !call.is_sharp && !results[0].known() &&
      std::ranges::all_of(reals, [&](Value x) { return Fits(x, call.floats); })) {
    results[0] = Cast(results[0], call.floats);
  }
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
