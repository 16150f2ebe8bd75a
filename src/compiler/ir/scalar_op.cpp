#include "compiler/ir/scalar_op.h"

#include <iterator>

namespace tosavk::compiler {
namespace {

using enum ScalarOp;
using enum Effect;
using tosa::Op;

// clang-format off
constexpr ScalarInfo kTable[] = {
    {kAdd, "add", 2, 1, kComputes, "op_add($0, $1)", Op::kAdd},
    {kSub, "sub", 2, 1, kComputes, "op_sub($0, $1)", Op::kSub},
    {kMul, "mul", 2, 1, kComputes, "op_mul($0, $1)"},
    {kMulShift, "mul_shift", 3, 6, kComputes, "op_mul_shift($0, $1, $2)", Op::kMul},
    {kDivide, "divide", 2, 24, kComputes, "op_divide($0, $1)", Op::kIntDiv},
    {kPow, "pow", 2, 48, kComputes, "op_pow($0, $1)", Op::kPow},
    {kMaximum, "maximum", 2, 3, kSelects, "op_maximum($0, $1, bool(#1))", Op::kMaximum},
    {kMinimum, "minimum", 2, 3, kSelects, "op_minimum($0, $1, bool(#1))", Op::kMinimum},
    {kClamp, "clamp", 3, 4, kSelects, "op_clamp($0, $1, $2, bool(#1))", Op::kClamp},
    {kSelect, "select", 3, 1, kSelects, "$0 ? $1 : $2", Op::kSelect},
    {kAbs, "abs", 1, 1, kSelects, "op_abs($0)", Op::kAbs},
    {kNegate, "negate", 3, 1, kSelects, "op_negate($0, $1, $2, #0)", Op::kNegate},
    {kCeil, "ceil", 1, 4, kDecides, "op_ceil($0)", Op::kCeil},
    {kFloor, "floor", 1, 4, kDecides, "op_floor($0)", Op::kFloor},
    {kReciprocal, "reciprocal", 1, 24, kComputes, "op_reciprocal($0)", Op::kReciprocal},
    {kRsqrt, "rsqrt", 1, 8, kComputes, "op_rsqrt($0)", Op::kRsqrt},
    {kExp, "exp", 1, 8, kComputes, "op_exp($0)", Op::kExp},
    {kLog, "log", 1, 28, kComputes, "op_log($0)", Op::kLog},
    {kSin, "sin", 1, 22, kComputes, "op_sin($0)", Op::kSin},
    {kCos, "cos", 1, 22, kComputes, "op_cos($0)", Op::kCos},
    {kErf, "erf", 1, 24, kComputes, "op_erf($0)", Op::kErf},
    {kSigmoid, "sigmoid", 1, 30, kComputes, "op_sigmoid($0)", Op::kSigmoid},
    {kTanh, "tanh", 1, 20, kComputes, "op_tanh($0)", Op::kTanh},
    {kEqual, "equal", 2, 1, kDecides, "ordered($0, $1) && compared($0) == $1", Op::kEqual},
    {kGreater, "greater", 2, 1, kDecides, "ordered($0, $1) && compared($0) > $1", Op::kGreater},
    {kGreaterEqual, "greater_equal", 2, 1, kDecides, "ordered($0, $1) && compared($0) >= $1", Op::kGreaterEqual},
    {kAnd, "and", 2, 1, kComputes, "$0 && $1", Op::kLogicalAnd},
    {kOr, "or", 2, 1, kComputes, "$0 || $1", Op::kLogicalOr},
    {kXor, "xor", 2, 1, kComputes, "$0 != $1", Op::kLogicalXor},
    {kNot, "not", 1, 1, kComputes, "!$0", Op::kLogicalNot},
    {kBitAnd, "bit_and", 2, 1, kComputes, "$0 & $1", Op::kBitwiseAnd},
    {kBitOr, "bit_or", 2, 1, kComputes, "$0 | $1", Op::kBitwiseOr},
    {kBitXor, "bit_xor", 2, 1, kComputes, "$0 ^ $1", Op::kBitwiseXor},
    {kBitNot, "bit_not", 1, 1, kComputes, "~$0", Op::kBitwiseNot},
    {kClz, "clz", 1, 2, kComputes, "op_clz($0)", Op::kClz},
    {kShiftLeft, "shift_left", 2, 2, kComputes, "op_shift_left($0, $1, #0)", Op::kLogicalLeftShift},
    {kShiftRight, "shift_right", 2, 2, kComputes, "op_shift_right($0, $1, bool(#1))", Op::kArithmeticRightShift},
    {kLogicalShiftRight, "logical_shift_right", 2, 2, kComputes, "op_logical_shift_right($0, $1, #0)", Op::kLogicalRightShift},

    {kToBool, "to_bool", 1, 1, kDecides, "compared($0) != 0"},
    {kToFloat, "to_float", 1, 1, kComputes, "float($0)"},
    {kToFloatOdd, "to_float_odd", 1, 10, kComputes, "to_float_odd($0)"},
    {kToInt, "to_int", 1, 1, kComputes, "int($0)"},
    // Immediate: the result's bits.
    {kRoundToInt, "round_to_int", 1, 14, kDecides, "to_int($0, #0)"},
    {kTruncate, "truncate", 1, 1, kComputes, "bitfieldExtract($0, 0, #0)"},
    // Of a value, multiplier, shift and two zero points. Immediates: the input's bits if it is unsigned,
    // the output's bits, whether that is unsigned, and whether to round twice.
    {kRescale, "rescale", 5, 10, kComputes, "rescale($0, $1, $2, $3, $4, #0, #1, bool(#2), bool(#3))"},

    {kCoarseSigmoid, "coarse_sigmoid", 1, 7, kComputes, "coarse_sigmoid($0)"},
    {kOnePlusErf, "one_plus_erf", 1, 11, kComputes, "one_plus_erf($0)"},
    {kOnePlusTanh, "one_plus_tanh", 1, 9, kComputes, "2.0 * coarse_sigmoid(2.0 * $0)"},

    // Equal, or both NaN.
    {kSame, "same", 2, 3, kDecides, "same($0, $1)"},
    // Whether it is none of the #1 integers from #0 on, which may wrap round.
    {kOutside, "outside", 2, 1, kComputes, "uint(compared($0 - #0)) >= uint($1)"},
    {kTableIndex, "table_index", 1, 1, kComputes, "($0 >> #0) + #1"},
    {kInterpolate, "interpolate", 3, 4, kComputes, "$0 * 128 + ($1 - $0) * ($2 & 127)"},
    // Of a window's number. Immediates: stride, padding before, taps and the input's size.
    {kTapsInside, "taps_inside", 2, 4, kComputes, "taps_inside($0 * #0 - #1, #2, $1)"},
    // Of a sum, and the rows and columns in it.
    {kMean, "mean", 3, 8, kComputes, "op_mean($0, float($1 * $2))"},
    // Of a sum, its taps, the input's zero point, rows, columns and the output's zero point.
    {kIntMean, "int_mean", 6, 24, kComputes, "saturate(divide_by_count($0 - $1 * $2, $3 * $4) + $5, #0)"},
    // RESIZE's position, in steps of #0 from #1, with #2 to a pixel. It starts one pixel early.
    {kSample, "sample", 2, 6, kComputes, "clamp(($0 * #0 + #1) / #2 - 1, 0, $1)"},
    {kFraction, "fraction", 1, 5, kComputes, "($0 * #0 + #1) % #2"},
    {kPixel, "pixel", 3, 1, kComputes, "$0 * $2 + $1"},
    {kBilinear, "bilinear", 6, 15, kComputes, "bilinear($0, $1, $2, $3, $4, $5, #0, #1)"},
    {kBilinear64, "bilinear64", 6, 15, kComputes, "bilinear64($0, $1, $2, $3, $4, $5, #0, #1)"},
    // The parts of $0 + ($1 + i $2) ($3 + i $4).
    {kButterflyReal, "butterfly_real", 5, 3, kComputes, "op_add($0, fma($1, $3, -op_mul($2, $4)))"},
    {kButterflyImaginary, "butterfly_imaginary", 5, 3, kComputes, "op_add($0, fma($1, $4, op_mul($2, $3)))"},
};
// clang-format on

constexpr bool IsInOrder() {
  for (size_t i = 0; i < std::size(kTable); ++i) {
    if (kTable[i].op != static_cast<ScalarOp>(i)) return false;
  }
  return true;
}
static_assert(IsInOrder());

}  // namespace

const ScalarInfo& Info(ScalarOp op) { return kTable[static_cast<size_t>(op)]; }

std::optional<ScalarOp> ScalarOpOf(tosa::Op op) {
  for (const ScalarInfo& info : kTable) {
    if (info.source == op) return info.op;
  }
  return std::nullopt;
}

}  // namespace tosavk::compiler
