#include "tosa/operators.h"

#include <array>
#include <iterator>

#include "tosa/check.h"

namespace tosavk::tosa {
namespace {

using enum Kind;
using A = Attributes;

// Type rows.

constexpr DType kBool = DType::kBool, kI4 = DType::kInt4, kI8 = DType::kInt8, kI16 = DType::kInt16,
                kI32 = DType::kInt32, kI48 = DType::kInt48, kF16 = DType::kFp16, kBf16 = DType::kBf16,
                kF32 = DType::kFp32, kE4M3 = DType::kFp8E4M3, kE5M2 = DType::kFp8E5M2,
                kNone = DType::kUnknown;
constexpr Features kEither = 0;

// The profile or extension that most rows of a type belong to.
constexpr Features Home(DType type) {
  switch (type) {
    case kBool: return kEither;
    case kI4: return kExtInt4;
    case kI48: return kExtInt16;
    case kF16:
    case kF32: return kProFp;
    case kBf16: return kExtBf16;
    case kE4M3: return kExtFp8E4M3;
    case kE5M2: return kExtFp8E5M2;
    default: return kProInt;
  }
}

constexpr TypeRow Same(DType type, Features needs) { return {type, type, needs}; }
constexpr TypeRow Same(DType type) { return Same(type, Home(type)); }
constexpr TypeRow Same(TypeRow row) { return row; }
constexpr TypeRow To(DType in, DType out) { return {in, out, Home(in)}; }

// A cast belongs to the extensions of its types, or else to the floating-point profile if it can.
constexpr TypeRow Cast(DType in, DType out) {
  const Features both = Home(in) | Home(out);
  return {in, out,
          (both & kAllExtensions) != 0 ? both & kAllExtensions
          : (both & kProFp) != 0       ? kProFp
                                       : kProInt};
}

// A bare type stands for the row that takes and gives it.
constexpr auto Rows(auto... rows) { return std::array{Same(rows)...}; }

// clang-format off
constexpr auto kBools = Rows(kBool);
constexpr auto kInts = Rows(kI8, kI16, kI32);
constexpr auto kFloats = Rows(kF16, kBf16, kF32);
constexpr auto kWide = Rows(kI32, kF16, kBf16, kF32);
constexpr auto kNumbers = Rows(kI8, kI16, kI32, kF16, kBf16, kF32);
constexpr auto kSums = Rows(Same(kI32, kEither), kF16, kBf16, kF32);
constexpr auto kDivides = Rows(Same(kI32, kEither));
constexpr auto kCounts = Rows(kI32);
constexpr auto kShifts = Rows(Same(kI8, kEither), Same(kI16, kEither), Same(kI32, kEither));
constexpr auto kProducts = Rows(To(kI8, kI32), To(kI16, kI32), Same(kI32, kEither), kF16, kBf16, kF32);
constexpr auto kClamps = Rows(kI8, Same(kI16, kExtInt16), kF16, kBf16, kF32);
constexpr auto kSelects = Rows(kBool, kI8, kI16, kI32, kF16, kBf16, kF32);
constexpr auto kCompares = Rows(To(kI32, kBool), To(kF16, kBool), To(kBf16, kBool), To(kF32, kBool));
constexpr auto kMoves = Rows(kBool, kI8, kI16, kI32, kE4M3, kE5M2, kF16, kBf16, kF32);
constexpr auto kConcats = Rows(kBool, kI8, Same(kI16, kExtInt16), kI32, kE4M3, kE5M2, kF16, kBf16, kF32);
constexpr auto kGathers = Rows(kI8, kI16, kI32, kE4M3, kE5M2, kF16, kBf16, kF32);
constexpr auto kMaxPools = Rows(kI8, Same(kI16, kExtInt16), kE4M3, kE5M2, kF16, kBf16, kF32);
constexpr auto kFfts = Rows(Same(kF32, kExtFft));
constexpr auto kTables = Rows(kI8, TypeRow{kI16, kI32, kExtInt16});
constexpr auto kStored = Rows(kBool, kI4, Same(kI8, kEither), Same(kI16, kEither), Same(kI32, kEither), kI48,
                              kE4M3, kE5M2, kF16, kBf16, kF32);
constexpr auto kVariables = Rows(Same(kI8, kProInt | kExtVariable), Same(kF16, kProFp | kExtVariable),
                                 Same(kF32, kProFp | kExtVariable));
constexpr auto kUntyped = Rows(Same(kNone, kEither));
constexpr auto kFlow = Rows(Same(kNone, kExtControlFlow));
constexpr TypeRow kArgMaxes[] = {To(kI8, kI32), {kI16, kI32, kExtInt16}, To(kE4M3, kI32), To(kE5M2, kI32),
                                 To(kF16, kI32), To(kBf16, kI32), To(kF32, kI32)};
constexpr TypeRow kAvgPools[] = {
    {kI8, kI8, kProInt, kNone, kI32},          {kI16, kI16, kExtInt16, kNone, kI32},
    {kE4M3, kE4M3, kExtFp8E4M3, kNone, kF16},  {kE5M2, kE5M2, kExtFp8E5M2, kNone, kF16},
    {kF16, kF16, kProFp, kNone, kF16},         {kF16, kF16, kProFp, kNone, kF32},
    {kBf16, kBf16, kExtBf16, kNone, kF32},     {kF32, kF32, kProFp, kNone, kF32}};
constexpr TypeRow kConvs[] = {
    {kI8, kI32, kProInt, kI8, kI32},           {kI8, kI32, kExtInt4, kI4, kI32},
    {kI16, kI48, kExtInt16, kI8, kI48},        {kE4M3, kF16, kExtFp8E4M3, kE4M3, kF16},
    {kE5M2, kF16, kExtFp8E5M2, kE5M2, kF16},   {kF16, kF16, kProFp, kF16, kF16},
    {kF16, kF16, kProFp, kF16, kF32},          {kBf16, kBf16, kExtBf16, kBf16, kF32},
    {kF32, kF32, kProFp, kF32, kF32}};
constexpr TypeRow kMatMuls[] = {To(kI8, kI32), {kI16, kI48, kExtInt16}, To(kE4M3, kF16), To(kE5M2, kF16),
                                Same(kF16), To(kF16, kF32), To(kBf16, kF32), Same(kF32)};
constexpr TypeRow kResizes[] = {To(kI8, kI32), Same(kI8), {kI16, kI48, kExtInt16}, Same(kI16, kExtInt16),
                                Same(kF16), Same(kBf16), Same(kF32)};
constexpr TypeRow kRescales[] = {To(kI8, kI8),  To(kI8, kI16),  To(kI8, kI32),
                                 To(kI16, kI8), To(kI16, kI16), To(kI16, kI32),
                                 To(kI32, kI8), To(kI32, kI16), To(kI32, kI32),
                                 To(kI48, kI8), To(kI48, kI16), To(kI48, kI32)};
constexpr TypeRow kCasts[] = {
    Cast(kBool, kI8), Cast(kBool, kI16), Cast(kBool, kI32),
    Cast(kI8, kBool), Cast(kI8, kI16), Cast(kI8, kI32), Cast(kI8, kF16), Cast(kI8, kBf16), Cast(kI8, kF32),
    Cast(kI16, kBool), Cast(kI16, kI8), Cast(kI16, kI32), Cast(kI16, kF16), Cast(kI16, kBf16), Cast(kI16, kF32),
    Cast(kI32, kBool), Cast(kI32, kI8), Cast(kI32, kI16), Cast(kI32, kF16), Cast(kI32, kBf16), Cast(kI32, kF32),
    Cast(kBf16, kI8), Cast(kBf16, kI16), Cast(kBf16, kI32), Cast(kBf16, kE4M3), Cast(kBf16, kE5M2), Cast(kBf16, kF32),
    Cast(kE4M3, kF16), Cast(kE4M3, kBf16), Cast(kE4M3, kF32),
    Cast(kE5M2, kF16), Cast(kE5M2, kBf16), Cast(kE5M2, kF32),
    Cast(kF16, kI8), Cast(kF16, kI16), Cast(kF16, kI32), Cast(kF16, kE4M3), Cast(kF16, kE5M2), Cast(kF16, kF32),
    Cast(kF32, kI8), Cast(kF32, kI16), Cast(kF32, kI32), Cast(kF32, kE4M3), Cast(kF32, kE5M2), Cast(kF32, kBf16),
    Cast(kF32, kF16)};

// Operands.

constexpr Operand Data(std::string_view name, int8_t rank = Operand::kAnyRank, Slot slot = Slot::kIn) {
  return {name, slot, rank};
}
constexpr Operand Parameter(std::string_view name, Slot slot) { return {name, slot, 1, Role::kParameter}; }
constexpr Operand Sizes(std::string_view name) { return Parameter(name, Slot::kShape); }
constexpr Operand Scalar(std::string_view name, Slot slot) { return {name, slot, 1, Role::kScalar}; }
constexpr Operand ZeroPoint(std::string_view name, Slot slot = Slot::kIn) { return {name, slot, 1, Role::kZeroPoint}; }
constexpr auto ConvOperands(int8_t rank) {
  return std::array{Data("input", rank), Data("weight", rank, Slot::kWeight), Data("bias", 1, Slot::kOut),
                    ZeroPoint("input_zp"), ZeroPoint("weight_zp", Slot::kWeight)};
}

constexpr Operand kWithAxes = Data("input", Operand::kNotScalar), kIndices = Data("indices", 2, Slot::kInt32);
constexpr Operand kUnary[] = {Data("input")};
constexpr Operand kBinary[] = {Data("input1"), Data("input2")};
constexpr Operand kAxes[] = {kWithAxes};
constexpr auto kConv2d = ConvOperands(4), kConv3d = ConvOperands(5);
constexpr Operand kAvgPool[] = {Data("input", 4), ZeroPoint("input_zp"), ZeroPoint("output_zp")};
constexpr Operand kMaxPool[] = {Data("input", 4)};
constexpr Operand kComplex[] = {Data("input_real", 3), Data("input_imag", 3)};
constexpr Operand kReal[] = {Data("input_real", 3)};
constexpr Operand kMatMul[] = {Data("A", 3), Data("B", 3), ZeroPoint("A_zp"), ZeroPoint("B_zp")};
constexpr Operand kMul[] = {Data("input1"), Data("input2"), Scalar("shift", Slot::kInt8)};
constexpr Operand kTable[] = {Data("input"), Parameter("table", Slot::kIn)};
constexpr Operand kNegate[] = {Data("input"), ZeroPoint("input_zp"), ZeroPoint("output_zp")};
constexpr Operand kSelect[] = {{"input1", Slot::kBool}, Data("input2"), Data("input3")};
constexpr Operand kPad[] = {kWithAxes, Sizes("padding"), Scalar("pad_const", Slot::kIn)};
constexpr Operand kReshape[] = {Data("input"), Sizes("shape")};
constexpr Operand kSlice[] = {kWithAxes, Sizes("start"), Sizes("size")};
constexpr Operand kTile[] = {kWithAxes, Sizes("multiples")};
constexpr Operand kGather[] = {Data("values", 3), kIndices};
constexpr Operand kScatter[] = {Data("values_in", 3), kIndices, Data("input", 3)};
constexpr Operand kResize[] = {Data("input", 4), Sizes("scale"), Sizes("offset"), Sizes("border")};
constexpr Operand kRescale[] = {Data("input"), Parameter("multiplier", Slot::kMultiplier), Parameter("shift", Slot::kInt8),
                                Scalar("input_zp", Slot::kIn), Scalar("output_zp", Slot::kOut)};

// Attributes.

template <auto... kMembers>
constexpr std::array<Field, sizeof...(kMembers)> kFields = {kMembers...};

constexpr auto& kAxis = kFields<&A::axis>;
constexpr auto& kNan = kFields<&A::nan_mode>;
constexpr auto& kAxisNan = kFields<&A::axis, &A::nan_mode>;
constexpr auto& kConvFields = kFields<&A::pad, &A::stride, &A::dilation, &A::local_bound, &A::acc_type>;

using namespace rules;

constexpr OpInfo Pointwise(Op op, std::string_view name, std::span<const Operand> inputs, std::span<const TypeRow> rows,
                           std::span<const Field> fields = {}, ShapeRule* rule = Broadcast) {
  return {op, name, kPointwise, inputs, rows, rule, fields};
}

constexpr OpInfo Row(Op op, std::string_view name, Kind kind, std::span<const Operand> inputs, std::span<const TypeRow> rows,
                     ShapeRule* rule, std::span<const Field> fields = {}, uint8_t outputs = 1) {
  return {op, name, kind, inputs, rows, rule, fields, outputs};
}

constexpr OpInfo kOperators[] = {
    Row(Op::kUnknown, "UNKNOWN", kCustom, {}, {}, nullptr),
    Row(Op::kArgMax, "ARGMAX", kReduction, kAxes, kArgMaxes, ArgMax, kAxisNan),
    Row(Op::kAvgPool2d, "AVG_POOL2D", kWindow, kAvgPool, kAvgPools, Pool, kFields<&A::kernel, &A::stride, &A::pad, &A::acc_type>),
    Row(Op::kConv2d, "CONV2D", kContraction, kConv2d, kConvs, Convolution, kConvFields),
    Row(Op::kConv3d, "CONV3D", kContraction, kConv3d, kConvs, Convolution, kConvFields),
    Row(Op::kDepthwiseConv2d, "DEPTHWISE_CONV2D", kWindow, kConv2d, kConvs, Convolution, kConvFields),
    Row(Op::kFft2d, "FFT2D", kFourier, kComplex, kFfts, Fft, kFields<&A::inverse, &A::local_bound>, 2),
    Row(Op::kMatMul, "MATMUL", kContraction, kMatMul, kMatMuls, MatMul),
    Row(Op::kMaxPool2d, "MAX_POOL2D", kWindow, kMaxPool, kMaxPools, Pool, kFields<&A::kernel, &A::stride, &A::pad, &A::nan_mode>),
    Row(Op::kRfft2d, "RFFT2D", kFourier, kReal, kFfts, Fft, kFields<&A::local_bound>, 2),
    Row(Op::kTransposeConv2d, "TRANSPOSE_CONV2D", kContraction, kConv2d, kConvs, TransposeConv,
        kFields<&A::pad, &A::stride, &A::local_bound, &A::acc_type>),
    Pointwise(Op::kClamp, "CLAMP", kUnary, kClamps, kFields<&A::min_bits, &A::max_bits, &A::nan_mode>, Clamp),
    Pointwise(Op::kErf, "ERF", kUnary, kFloats),
    Pointwise(Op::kSigmoid, "SIGMOID", kUnary, kFloats),
    Pointwise(Op::kTanh, "TANH", kUnary, kFloats),
    Pointwise(Op::kAdd, "ADD", kBinary, kSums),
    Pointwise(Op::kArithmeticRightShift, "ARITHMETIC_RIGHT_SHIFT", kBinary, kInts, kFields<&A::round>),
    Pointwise(Op::kBitwiseAnd, "BITWISE_AND", kBinary, kInts),
    Pointwise(Op::kBitwiseOr, "BITWISE_OR", kBinary, kInts),
    Pointwise(Op::kBitwiseXor, "BITWISE_XOR", kBinary, kInts),
    Pointwise(Op::kIntDiv, "INTDIV", kBinary, kDivides),
    Pointwise(Op::kLogicalAnd, "LOGICAL_AND", kBinary, kBools),
    Pointwise(Op::kLogicalLeftShift, "LOGICAL_LEFT_SHIFT", kBinary, kShifts),
    Pointwise(Op::kLogicalRightShift, "LOGICAL_RIGHT_SHIFT", kBinary, kShifts),
    Pointwise(Op::kLogicalOr, "LOGICAL_OR", kBinary, kBools),
    Pointwise(Op::kLogicalXor, "LOGICAL_XOR", kBinary, kBools),
    Pointwise(Op::kMaximum, "MAXIMUM", kBinary, kWide, kNan),
    Pointwise(Op::kMinimum, "MINIMUM", kBinary, kWide, kNan),
    Pointwise(Op::kMul, "MUL", kMul, kProducts),
    Pointwise(Op::kPow, "POW", kBinary, kFloats),
    Pointwise(Op::kSub, "SUB", kBinary, kSums),
    Row(Op::kTable, "TABLE", kConversion, kTable, kTables, Table),
    Pointwise(Op::kAbs, "ABS", kUnary, kWide),
    Pointwise(Op::kBitwiseNot, "BITWISE_NOT", kUnary, kInts),
    Pointwise(Op::kCeil, "CEIL", kUnary, kFloats),
    Pointwise(Op::kClz, "CLZ", kUnary, kCounts),
    Pointwise(Op::kCos, "COS", kUnary, kFloats),
    Pointwise(Op::kExp, "EXP", kUnary, kFloats),
    Pointwise(Op::kFloor, "FLOOR", kUnary, kFloats),
    Pointwise(Op::kLog, "LOG", kUnary, kFloats),
    Pointwise(Op::kLogicalNot, "LOGICAL_NOT", kUnary, kBools),
    Pointwise(Op::kNegate, "NEGATE", kNegate, kNumbers),
    Pointwise(Op::kReciprocal, "RECIPROCAL", kUnary, kFloats),
    Pointwise(Op::kRsqrt, "RSQRT", kUnary, kFloats),
    Pointwise(Op::kSin, "SIN", kUnary, kFloats),
    Pointwise(Op::kSelect, "SELECT", kSelect, kSelects),
    Pointwise(Op::kEqual, "EQUAL", kBinary, kCompares),
    Pointwise(Op::kGreater, "GREATER", kBinary, kCompares),
    Pointwise(Op::kGreaterEqual, "GREATER_EQUAL", kBinary, kCompares),
    Row(Op::kReduceAll, "REDUCE_ALL", kReduction, kAxes, kBools, Reduce, kAxis),
    Row(Op::kReduceAny, "REDUCE_ANY", kReduction, kAxes, kBools, Reduce, kAxis),
    Row(Op::kReduceMax, "REDUCE_MAX", kReduction, kAxes, kNumbers, Reduce, kAxisNan),
    Row(Op::kReduceMin, "REDUCE_MIN", kReduction, kAxes, kNumbers, Reduce, kAxisNan),
    Row(Op::kReduceProduct, "REDUCE_PRODUCT", kReduction, kAxes, kFloats, Reduce, kAxis),
    Row(Op::kReduceSum, "REDUCE_SUM", kReduction, kAxes, kWide, Reduce, kAxis),
    Row(Op::kConcat, "CONCAT", kLayout, kAxes, kConcats, Concat, kAxis),
    Row(Op::kPad, "PAD", kLayout, kPad, kMoves, Pad),
    Row(Op::kReshape, "RESHAPE", kLayout, kReshape, kMoves, Reshape),
    Row(Op::kReverse, "REVERSE", kLayout, kAxes, kMoves, Reverse, kAxis),
    Row(Op::kSlice, "SLICE", kLayout, kSlice, kMoves, Slice),
    Row(Op::kTile, "TILE", kLayout, kTile, kMoves, Tile),
    Row(Op::kTranspose, "TRANSPOSE", kLayout, kAxes, kMoves, Transpose, kFields<&A::perms>),
    Row(Op::kGather, "GATHER", kIndexed, kGather, kGathers, Gather),
    Row(Op::kScatter, "SCATTER", kIndexed, kScatter, kGathers, Scatter),
    Row(Op::kResize, "RESIZE", kWindow, kResize, kResizes, Resize, kFields<&A::resize_mode>),
    // The field is the 1.1 draft's. It is read so that a file which sets it can be refused.
    Row(Op::kCast, "CAST", kConversion, kUnary, kCasts, Broadcast, kFields<&A::input_unsigned>),
    Row(Op::kRescale, "RESCALE", kConversion, kRescale, kRescales, Rescale,
        kFields<&A::scale32, &A::rounding_mode, &A::per_channel, &A::input_unsigned, &A::output_unsigned>),
    Row(Op::kConst, "CONST", kData, {}, kStored, nullptr),
    Row(Op::kIdentity, "IDENTITY", kData, kUnary, kStored, Broadcast),
    Row(Op::kCustom, "CUSTOM", kCustom, {}, kUntyped, nullptr, kFields<&A::custom_name>),
    Row(Op::kCondIf, "COND_IF", kControlFlow, {}, kFlow, nullptr, kFields<&A::then_block, &A::else_block>),
    Row(Op::kWhileLoop, "WHILE_LOOP", kControlFlow, {}, kFlow, nullptr, kFields<&A::cond_block, &A::body_block>),
    Row(Op::kVariable, "VARIABLE", kVariable, {}, kVariables, nullptr, {}, 0),
    Row(Op::kVariableWrite, "VARIABLE_WRITE", kVariable, kUnary, kVariables, nullptr, {}, 0),
    Row(Op::kVariableRead, "VARIABLE_READ", kVariable, {}, kVariables, nullptr),
    Row(Op::kConstShape, "CONST_SHAPE", kData, {}, kUntyped, nullptr),
};
// clang-format on

constexpr bool InOpcodeOrder() {
  for (size_t i = 0; i < std::size(kOperators); ++i) {
    if (kOperators[i].op != static_cast<Op>(i)) return false;
  }
  return true;
}
static_assert(InOpcodeOrder());

}  // namespace

const OpInfo& Info(Op op) {
  const auto index = static_cast<size_t>(op);
  return kOperators[index < std::size(kOperators) ? index : 0];
}

std::span<const OpInfo> Operators() { return std::span(kOperators).subspan(1); }

DType TypeOf(Slot slot, const TypeRow& row, const Attributes& attributes) {
  switch (slot) {
    case Slot::kIn: return row.in;
    case Slot::kOut: return row.out;
    case Slot::kWeight: return row.weight;
    case Slot::kBool: return kBool;
    case Slot::kInt8: return kI8;
    case Slot::kInt32: return kI32;
    case Slot::kShape: return DType::kShape;
    case Slot::kMultiplier: return attributes.scale32 ? kI32 : kI16;
  }
  return kNone;
}

}  // namespace tosavk::tosa
