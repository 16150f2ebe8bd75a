// A TOSA graph in memory. Names are resolved, operators are in running order, and data is in the
// form that `StorageBytes` describes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/size.h"
#include "tosa/op.h"
#include "tosavk/dtype.h"

namespace tosavk::tosa {

using ValueId = uint32_t;
using BlockId = uint32_t;
using Shape = Sizes;

enum class NanMode : uint8_t { kPropagate = 1, kIgnore = 2 };
enum class ResizeMode : uint8_t { kNearest = 1, kBilinear = 2 };
enum class RoundingMode : uint8_t { kSingle = 1, kInexact = 2, kDouble = 3 };

// A tensor, or a list of sizes (type kShape, rank 1). Each is defined once: as a block's input, as
// an operator's output, or by its data.
struct Value {
  std::string name;
  DType type = DType::kUnknown;
  Shape shape;
  // The elements of a constant, which has no operator. Unpadded, and possibly unaligned. An empty list of
  // sizes has shape [0], and one element of data all the same.
  std::span<const std::byte> data;

  // Only a graph with a ShapeEnv has these two kinds of constant, and no data for them. They are the elements
  // of a list of sizes or an int32 tensor, whose own shape is fixed; and the int32 tensor 0, 1, 2 and so on.
  Sizes symbolic{};
  bool is_iota = false;

  bool IsConstant() const { return !data.empty() || !symbolic.empty() || is_iota; }
};

// State that lasts across runs.
struct Variable {
  std::string name;
  DType type = DType::kUnknown;
  Shape shape;
  std::span<const std::byte> initial;  // Empty for zeros.
};

// The attributes of all operators. Each reads only those that the specification gives it.
struct Attributes {
  int32_t axis = 0;
  std::vector<int32_t> kernel, stride, dilation, perms;
  std::vector<int32_t> pad;  // Also TRANSPOSE_CONV2D's out_pad.
  DType acc_type = DType::kUnknown;
  NanMode nan_mode = NanMode::kPropagate;
  ResizeMode resize_mode = ResizeMode::kNearest;
  RoundingMode rounding_mode = RoundingMode::kSingle;
  bool local_bound = false, inverse = false, round = false;
  bool scale32 = true, per_channel = false, input_unsigned = false, output_unsigned = false;
  uint64_t min_bits = 0, max_bits = 0;  // CLAMP's bounds: one element's bits, zero-extended.
  BlockId then_block = 0, else_block = 0, cond_block = 0, body_block = 0;
  uint32_t variable = 0;    // For VARIABLE_READ (one output) and VARIABLE_WRITE (one input).
  std::string custom_name;  // For refusing CUSTOM by name.
};

// Never CONST, CONST_SHAPE or VARIABLE: those become values and variables.
struct Operator {
  Op op = Op::kUnknown;
  std::vector<ValueId> inputs, outputs;  // In the specification's order.
  Attributes attributes;
  std::string location;
};

// A nested block may use values that its enclosing blocks define before the operator that runs it.
// Exactly one operator attribute refers to each block but the first.
struct Block {
  std::string name;
  std::vector<ValueId> inputs, outputs;
  std::vector<Operator> operators;
};

struct Graph {
  std::vector<Value> values;
  std::vector<Variable> variables;
  std::vector<Block> blocks;  // The first is the entry.
  // Keeps alive what `Value::data` and `Variable::initial` point into.
  std::vector<std::shared_ptr<const void>> storage;
  // Null unless some sizes may be symbolic. No file can hold such a graph.
  std::shared_ptr<ShapeEnv> env{};
};

// The number of elements. Saturates at INT64_MAX.
inline Size Count(const Shape& shape) { return Product(shape); }

// "[1, 224, 224, 3]", cut short if it is long.
std::string ShapeText(const Shape& shape);

// The elements of a constant of type kShape.
Shape ShapeValues(const Value& value);

}  // namespace tosavk::tosa
