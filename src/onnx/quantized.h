// Keeps a quantized model in integers. ONNX writes one as floating-point operators between DequantizeLinear
// and QuantizeLinear. Each such float also carries a note of how integers give it, and operators pass the
// note on. QuantizeLinear then uses only the note, and the floating-point form is dropped as unused.
#pragma once

#include "onnx/table.h"

namespace tosavk::onnx {

// The floats that int8 stands for: scale * (code - zero).
struct Grid {
  Number scale, zero;
};

struct Quantized {
  // If there is a scale, the value is scale * (codes - zero), with int8 or int32 codes. If there is a table,
  // it is the table's entry for each int8 code.
  Value codes, scale, zero, table;
  // The nearest codes on a grid, or nothing if integers cannot give them.
  std::function<Value(const Grid&)> onto;
  int depth = 0;  // Of the notes that `onto` goes through.
};

// In FP32. `scale` and `zero` broadcast to `codes`; `zero` may be nothing.
Value Dequantize(Value codes, Value scale, Value zero);
// To an integer type.
Value Quantize(Value x, Value scale, Value zero, DType type);
// As uint8 that span the elements along `axes`: the codes, and their scales and zero points.
Values QuantizeDynamically(Value x, const Integers& axes);
// `x` with the note of `source`.
Value WithNoteOf(Value x, Value source);

// These give what the plain operators do, with a note if the operands allow.
Value AddQuantized(Value a, Value b, Op op = Op::kAdd);
Value MultiplyQuantized(Value a, Value b);
// `sum` adds up int32 or FP32 elements, and the result is divided by `count`.
Value AverageQuantized(Value x, const std::function<Value(Value)>& sum, Value count);
// `move` only picks among the elements of its operands, by position or by order.
Values MoveQuantized(const Values& operands, const std::function<Values(const Values&)>& move);
Value TransposeQuantized(Value x, const Integers& order);

// A sum of products, such as a convolution.
struct Bilinear {
  std::function<Value(Value a, Value b, ZeroPoints)> product;
  // A scale or zero point of operand 0 or 1, shaped to broadcast to the result. Nothing if it varies within a
  // sum.
  std::function<Value(Value parameter, int operand)> place;
  // The least shapes of operands that are all ones, and still give a result that broadcasts.
  Shape ones[2];
};

// (a - a_zero) times (b - b_zero), in int32, for int8 or uint8. A zero point may be nothing.
Value IntegerProduct(const Bilinear& form, Value a, Value a_zero, Value b, Value b_zero);
// Nothing unless both operands are 8-bit codes.
Value QuantizedProduct(const Bilinear& form, Value a, Value b);

// Calls the row's function, and passes notes on as its `Flow` allows.
Values LowerKeepingNotes(const Operator& row, const Call& call);

}  // namespace tosavk::onnx
