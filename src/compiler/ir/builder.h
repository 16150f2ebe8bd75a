// Appends nodes to a program, simplifying as it goes: equal nodes are shared, views of views become
// one, and reorderings sink below pointwise work, where they meet their inverses and cancel.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "compiler/ir/program.h"
#include "tosavk/error.h"
#include "tosavk/limits.h"

namespace tosavk::compiler {

class Builder {
 public:
  // What new nodes are marked with.
  struct Scope {
    Phase phase = Phase::kRun;
    MutableBufferId predicate = kNoBuffer;
    std::string_view origin;
  };
  Scope scope;

  // Keeps all of `start` but its nodes.
  explicit Builder(Program start = {}) : program_(std::move(start)) { program_.nodes.clear(); }

  // The reference lasts until the next node is added.
  const Node& operator[](NodeId id) const { return program_[id]; }
  const Program& program() const { return program_; }
  // For CheckEffort. A node that turns out to be known already costs half as much as a new one.
  uint64_t effort() const { return additions_ + program_.nodes.size(); }
  void Reserve(size_t nodes);

  // The program, less the nodes that nothing depends on.
  Program Finish() &&;

  MutableBufferId AddMutableBuffer(const MutableBuffer& buffer);
  NodeId Add(Node node);
  // Gives its number, and the program a status word.
  uint32_t AddFailure(std::string message);

  NodeId Constant(DType type, const Size& count, std::span<const std::byte> data);
  NodeId Constant(std::vector<float> values);
  NodeId Literal(DType type, uint64_t bits);
  NodeId Int(const Size& value);
  NodeId Iota(const Size& count);

  // The value is a snapshot: later stores to the mutable buffer do not change it.
  NodeId Load(MutableBufferId buffer);
  NodeId Store(MutableBufferId buffer, NodeId value, bool alone = false);
  NodeId Copy(NodeId value, bool alone = false);

  // Operands of one element are repeated.
  NodeId Map(const ir::Map& map, DType type, std::vector<NodeId> operands, bool rounded = false);
  NodeId Map(ScalarOp op, DType type, std::vector<NodeId> operands) {
    return Map(ir::Map{op}, type, std::move(operands));
  }
  NodeId Through(NodeId value, const View& view);
  NodeId Transpose(NodeId value, const Sizes& sizes, const std::vector<int>& order);
  NodeId Broadcast(NodeId value, const Sizes& from, const Sizes& to);
  NodeId Repeat(NodeId element, const Size& count) { return Broadcast(element, {1}, {count}); }
  NodeId Pad(NodeId value, const std::vector<PadAxis>& padding, NodeId fill);
  // Each run of `length` rows of `inner` elements grows to `padded` rows, of the element with `bits`.
  NodeId Lengthen(NodeId value, const Size& length, const Size& padded, const Size& inner, uint64_t bits = 0);
  NodeId Concat(std::vector<NodeId> operands, const Size& rows, bool rematerialized = false);
  NodeId Gather(NodeId values, NodeId indices, const Domain& domain);
  NodeId Reduce(Combiner combiner, DType type, std::vector<NodeId> operands, const Domain& domain);
  NodeId SerialReduce(Combiner combiner, DType type, std::vector<NodeId> operands, const Domain& domain);
  NodeId Contract(NodeId a, NodeId b, const Contraction& contraction);

  // The literal that fills the tensor, if one does.
  std::optional<NodeId> LiteralOf(NodeId id) const;
  // Whether every element is known to have all bits zero.
  bool IsZero(NodeId id) const;

 private:
  // The id of a node equal to `node`, which is to get the id `next` if there is none.
  NodeId Intern(const Node& node, NodeId next);

  // Equal nodes have the same newest operand, so each node heads a list of the readers whose newest it
  // is. That is several times quicker than hashing every node in every pass.
  struct Links {
    NodeId last_reader = 0, earlier_sibling = 0;  // Zero for none: the first node has no operand.
  };

  Program program_;
  std::vector<Links> links_;
  std::unordered_map<std::string, NodeId> leaves_;
  uint64_t additions_ = 0;
};

// Builds a program anew, node by node.
class Rewriter : public Builder {
 public:
  // Gets each node with new operands, and returns what stands for it; `Add(node)` keeps it.
  using Rule = std::function<NodeId(Rewriter& builder, Node node)>;
  static Result<Program> Run(Program program, const ProgramLimits& limits, const Rule& rule);

  // The id that the rule's node had.
  NodeId old_id() const { return old_id_; }
  // How often the old program read what `id` stands for. Zero for a rule's own intermediates.
  uint32_t Uses(NodeId id) const { return id < uses_.size() ? uses_[id] : 0; }

 private:
  using Builder::Builder;

  NodeId old_id_ = 0;
  std::vector<uint32_t> uses_;
};

}  // namespace tosavk::compiler
