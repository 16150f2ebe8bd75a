// The operators that a kernel applies to single elements, with all that any stage knows of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tosa/op.h"

namespace tosavk::compiler {

// clang-format off
enum class ScalarOp : uint8_t {
  // TOSA's pointwise operators.
  kAdd, kSub, kMul, kMulShift, kDivide, kPow, kMaximum, kMinimum, kClamp, kSelect, kAbs, kNegate,
  kCeil, kFloor, kReciprocal, kRsqrt, kExp, kLog, kSin, kCos, kErf, kSigmoid, kTanh,
  kEqual, kGreater, kGreaterEqual, kAnd, kOr, kXor, kNot,
  kBitAnd, kBitOr, kBitXor, kBitNot, kClz, kShiftLeft, kShiftRight, kLogicalShiftRight,
  // Conversions.
  kToBool, kToFloat, kToFloatOdd, kToInt, kRoundToInt, kTruncate, kRescale,
  // For results that will be rounded to 16 bits. See rewrite/coarsen.cpp.
  kCoarseSigmoid, kOnePlusErf, kOnePlusTanh,
  // Steps of other operators.
  kSame, kOutside, kTableIndex, kInterpolate, kTapsInside, kMean, kIntMean, kSample, kFraction, kPixel,
  kBilinear, kBilinear64, kButterflyReal, kButterflyImaginary,
};
// clang-format on

// What becomes of a float operand's last bits. See group/rounding.h.
enum class Effect : uint8_t {
  kComputes,  // They move the result a little.
  kSelects,   // The result is an operand, up to its sign, so it may be rounded in the operand's stead.
  kDecides,   // The result can jump.
};

struct ScalarInfo {
  ScalarOp op;
  std::string_view name;
  uint8_t arity;
  uint8_t instructions;  // Roughly, for one element.
  Effect effect;
  // Over the operands $0, $1, ..., which are float, int, bool or, for int48, uvec2, and the int
  // immediates #0 to #3.
  std::string_view glsl;
  // The operator that lowers to this alone. Its immediates are the width of its type in bits, and whether
  // it rounds or ignores NaNs.
  tosa::Op source = tosa::Op::kUnknown;
};

const ScalarInfo& Info(ScalarOp op);

std::optional<ScalarOp> ScalarOpOf(tosa::Op op);

}  // namespace tosavk::compiler
