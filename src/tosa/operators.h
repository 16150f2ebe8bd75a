// The operator table: all that the verifier, the builder, the compiler and the manual know of an operator.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "tosa/graph.h"
#include "tosa/target.h"

namespace tosavk::tosa {

enum class Kind : uint8_t {
  kPointwise,
  kConversion,  // CAST, RESCALE and TABLE.
  kReduction,
  kContraction,
  kWindow,
  kLayout,
  kIndexed,
  kFourier,
  kData,
  kVariable,
  kControlFlow,
  kCustom,
};

// One combination of element types. `weight` and `acc` are kUnknown where the operator has none to choose.
struct TypeRow {
  DType in, out;
  Features needs;  // All of these. None for a row that both profiles have.
  DType weight = DType::kUnknown, acc = DType::kUnknown;
};

// Where an operand's type comes from: a column of the row, or nowhere because it is fixed.
enum class Slot : uint8_t { kIn, kOut, kWeight, kBool, kInt8, kInt32, kShape, kMultiplier };

enum class Role : uint8_t {
  kData,
  kParameter,  // A constant, unless the target has EXT-DYNAMIC.
  kScalar,     // A parameter of shape [1].
  kZeroPoint,  // A scalar that is zero unless it is int8.
};

struct Operand {
  static constexpr int8_t kAnyRank = -1, kNotScalar = -2;

  std::string_view name;
  Slot slot = Slot::kIn;
  int8_t rank = kAnyRank;
  Role role = Role::kData;
};

// One field of an operator's attribute table in a file.
using Field = std::variant<int32_t Attributes::*, bool Attributes::*, std::vector<int32_t> Attributes::*,
                           DType Attributes::*, NanMode Attributes::*, ResizeMode Attributes::*,
                           RoundingMode Attributes::*, uint64_t Attributes::*, BlockId Attributes::*,
                           std::string Attributes::*>;

class OpCheck;

// Checks shapes and attributes, and gives the shape of the outputs unless a broken rule leaves it open.
using ShapeRule = std::optional<Shape>(OpCheck&);

struct OpInfo {
  Op op;
  std::string_view name;
  Kind kind;
  std::span<const Operand> inputs;  // CONCAT repeats its one operand; control flow and CUSTOM take any.
  std::span<const TypeRow> rows;
  ShapeRule* rule = nullptr;
  std::span<const Field> fields;  // In the order of their slots.
  uint8_t outputs = 1;
};

const OpInfo& Info(Op op);

// The 75 operators, in opcode order.
std::span<const OpInfo> Operators();

DType TypeOf(Slot slot, const TypeRow& row, const Attributes& attributes);

}  // namespace tosavk::tosa
