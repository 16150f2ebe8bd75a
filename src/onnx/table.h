// The operator table: all that the importer and the manual know of an ONNX operator. Its rows are in
// operators/, beside their functions.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx {

inline constexpr int64_t kOldestOpset = 7, kNewestOpset = 29;

// A function that gives one result, or a list of them.
class Lowering {
 public:
  template <typename Function>
  constexpr Lowering(Function function) {
    if constexpr (std::is_convertible_v<Function, decltype(one_)>) {
      one_ = function;
    } else {
      many_ = function;
    }
  }

  Values operator()(const Call& call) const { return one_ ? Values{one_(call)} : many_(call); }

 private:
  Value (*one_)(const Call&) = nullptr;
  Values (*many_)(const Call&) = nullptr;
};

// What becomes of FP16 and BF16 operands before the function sees them, and of its first result.
// precision.cpp says how each also steers which tensors of a narrow model stay FP32.
enum class Precision : uint8_t {
  kAsGiven,  // Nothing: the function decides.
  kCommon,   // It works in the operands' own type.
  kRounded,  // It works in FP32, and the result is rounded once.
  kGrowing,  // Likewise, and the result may be far larger than the operands.
  kBounded,  // Likewise, and the result is modest however large the operands are.
};

// How an element of the result depends on the operands.
enum class Flow : uint8_t {
  kOther,
  kIndexed,    // It is placed by the second operand, or by the only one, which is best known on the host.
  kMove,       // It is one of their elements, which one only by order if at all.
  kOwnMove,    // Likewise, and the function itself passes on what quantized.h notes.
  kPointwise,  // It is a continuous function of those at its position.
  kBound,      // It is that of the first operand, held within bounds.
  kStep,       // It is a function of those at its position that jumps, or oscillates.
};

// What else uses.cpp, precision.cpp and guards.cpp must know of an operator.
enum class Role : uint8_t {
  kNone,
  kSizes,        // It reads only the shapes and types of its operands.
  kTyped,        // The types of its results do not follow from that of its first float.
  kProduct,      // It rounds its operands for matrix units.
  kAttention,    // Likewise, and one of them is a mask.
  kSoftmax,      // It takes scores.
  kSquash,       // It hides the last bit of its operand.
  kExponential,  // It overflows unless its operand is modest.
  kLogarithm,    // Its operand may span more powers of ten than a narrow float does.
  kPeriodic,     // Its operand is a phase, whose fraction matters however large it is.
  kSampler,      // Its second operand is coordinates, of which the same is true.
  kGuard,        // A tiny constant operand may keep its result from zero, or tell zero from the rest.
  kRecurrence,   // As kTyped. Its fourth operand is state and its fifth a decay, whose errors would add up.
};

struct Operator {
  std::string_view name;  // As in `Node::op`.
  Lowering lower;
  Precision precision = Precision::kAsGiven;
  Flow flow = Flow::kOther;
  std::string_view note;  // For the manual.
  Role role = Role::kNone;
  size_t mask = 0;  // Which operand that is, for kAttention.
};

inline bool IsProduct(const Operator& row) {
  return row.role == Role::kProduct || row.role == Role::kAttention;
}

const Operator* FindOperator(std::string_view name);

// The first result of the operator with this name, under the attributes of another's node.
Value LowerAs(const Call& call, std::string_view name, Values inputs);

// By name.
const std::vector<const Operator*>& AllOperators();

namespace operators {

using Rows = std::span<const Operator>;
Rows Activations(), Arithmetic(), Attention(), Classical(), Constants(), ControlFlow(), Fused(),
    FusedAttention(), Indexing(), Layout(), LinearAttentions(), Losses(), Norms(), Packing(), Pools(),
    Products(), Quantization(), Random(), Recurrent(), Reductions(), Regions(), Resizing(), Sampling(),
    Selections(), Sequences(), Signals();

}  // namespace operators
}  // namespace tosavk::onnx
