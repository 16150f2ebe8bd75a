// The lowering of single operators. Shared by the files of this folder alone.
#pragma once

#include <map>

#include "compiler/ir/builder.h"
#include "tosa/graph.h"

namespace tosavk::compiler {

struct Operand {
  NodeId node;  // Not set for a list of sizes.
  DType type;
  Sizes shape;
  Sizes values;  // Of a list of sizes.
};

// One verified operator, with its operands lowered.
struct Call {
  tosa::Op op;
  const tosa::Attributes& attributes;
  std::vector<Operand> in;
  DType type;  // Of the first result.
  Sizes shape;
};

NodeId LowerPointwise(Builder& b, const Call& call, ScalarOp op);
NodeId LowerCast(Builder& b, const Call& call);
NodeId LowerRescale(Builder& b, const Call& call);
NodeId LowerTable(Builder& b, const Call& call);

NodeId LowerConcat(Builder& b, const Call& call);
NodeId LowerPad(Builder& b, const Call& call);
NodeId LowerView(Builder& b, const Call& call);
NodeId LowerGather(Builder& b, const Call& call);
NodeId LowerScatter(Builder& b, const Call& call);
NodeId LowerResize(Builder& b, const Call& call);

NodeId LowerReduce(Builder& b, const Call& call);
NodeId LowerArgMax(Builder& b, const Call& call);

NodeId LowerMatMul(Builder& b, const Call& call);
NodeId LowerConvolution(Builder& b, const Call& call);
NodeId LowerDepthwise(Builder& b, const Call& call);
NodeId LowerAveragePool(Builder& b, const Call& call);
NodeId LowerMaxPool(Builder& b, const Call& call);

struct Complex {
  NodeId real, imaginary;
};
// Roots of unity, by their number and direction. All transforms of a program share them.
using TwiddleCache = std::map<std::pair<int64_t, bool>, Complex>;

// The real and the imaginary part.
std::vector<NodeId> LowerFft(Builder& b, const Call& call, TwiddleCache& cache);

// kMax or kMin, or the form of it that skips NaNs where `call` asks for that.
Combiner WithNanMode(Combiner combiner, const Call& call);

// An operator along one axis, moved to the order of axes in which its operand is stored, so that it
// reads along memory and leaves the reordering to cancel further on.
class StoredOrder {
 public:
  StoredOrder(const Builder& b, const Operand& operand, int axis);
  Domain DomainOf(const Sizes& shape) const;
  NodeId Enter(Builder& b, const Operand& operand) const;
  NodeId Leave(Builder& b, NodeId result, const Sizes& shape) const;

 private:
  std::vector<int> order_;
  int axis_;
};

}  // namespace tosavk::compiler
