// The compiler's one IR: a list of nodes over flat tensors, each defined before its uses. A tensor
// has an element count and no shape, so RESHAPE is nothing; nodes that need axes carry their own.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/ir/scalar_op.h"
#include "compiler/ir/shapes.h"
#include "compiler/ir/view.h"

namespace tosavk::compiler {

using NodeId = uint32_t;
using MutableBufferId = uint32_t;
inline constexpr MutableBufferId kNoBuffer = UINT32_MAX;

// Memory with an identity: all that is not a value of the dataflow graph.
struct MutableBuffer {
  enum class Role : uint8_t { kInput, kOutput, kVariable, kLocal, kStatus, kCountedLoop };
  Role role;
  DType type;
  Size count;
  // A kCountedLoop holds nothing. It is the predicate of its loop's nodes, which keeps passes from moving
  // work in or out. Their kernels test this one, if any.
  MutableBufferId enclosing = kNoBuffer;
};

enum class Phase : uint8_t { kLoad, kReset, kRun };

// Which runs a write to a variable happens in, by their status so far. See legalize/state.cpp.
enum class When : uint8_t { kAlways, kUnlessFailed, kIfFailed };

enum class Combiner : uint8_t { kSum, kProduct, kMax, kMin, kMaxNumber, kMinNumber, kAll, kAny };

struct PadAxis {
  Size size, before = 0, after = 0;
  Size Padded() const { return before + size + after; }
};

// The kinds of node. Each comment starts with the operands.
namespace ir {

struct Constant {
  std::span<const std::byte> data;
};

// One element.
struct Literal {
  uint64_t bits;
};

// One int32, which the dispatch passes.
struct SymbolicSize {
  Size value;
};
// 0, 1, 2, ...
struct Iota {};

// One int32: how many of the `count` iterations of its counted loop came before this one.
struct Iteration {
  Size count;
};

// What the mutable buffer holds now.
struct Load {
  MutableBufferId buffer;
};

// (value), or (value [outer, w, inner], indices [outer, w]) to store only those `rows`.
struct Store {
  MutableBufferId buffer;
  std::optional<Domain> rows{};
};

// (value), which is sure to be stored.
struct Copy {
  bool stacked = false;  // It is stored inside the one Stack that reads it.
};

// (values of equal counts...), element by element.
struct Map {
  ScalarOp op;
  std::array<int32_t, 4> immediates{};
  bool operator==(const Map&) const = default;
};

// (value)
using compiler::View;

// (value, fill)
struct Pad {
  std::vector<PadAxis> axes;
};

// (operands...), each of `rows` rows, side by side.
struct Concat {
  Size rows;
};

// (stacked copies...), end to end. It needs no kernel, since they are stored in their places.
struct Stack {};

// (values in `domain`, indices [outer, w]) gives [outer, w, inner].
struct Gather {
  Domain domain;
};

// (base in `domain`, indices [outer, w], updates [outer, w, inner])
struct Scatter {
  Domain domain;
  // If there is one, the base is its Load, and only the updates are written, to it.
  MutableBufferId buffer = kNoBuffer;
};

// (value), or (a, b) multiplied, combined over the middle axis of `domain`.
struct Reduction {
  Combiner combiner;
  Domain domain;
};
// By invocations that cooperate.
struct Reduce : Reduction {};
// By one invocation for each result, so that it fuses like a Map.
struct SerialReduce : Reduction {};

// (a [batch, m, k], b [batch, n, k]) gives [batch, m, n].
using compiler::Contraction;

// (queries, keys), as a Contraction. It and the maps that follow it are never stored, but computed by the one
// Attend that they lead to.
struct Scores {
  Contraction shape;
};

// (scores [batch, m, k], values [batch, n, k]) gives the softmax of each row of scores, times the values. Two
// more operands may say what a mask hides: see ir/attention.h, which also has the result of a split one.
struct Attend {
  Contraction shape;
  Blanks blanks;
};

// (bools) reports `Program::failures[number]` in the status word if any is true.
struct Check {
  MutableBufferId buffer;
  uint32_t number;
};

// Repeats the nodes up to its EndLoop...
struct Loop {
  std::optional<Size> count{};  // At least 1. A loop that has one contains no other.
  std::vector<std::pair<MutableBufferId, MutableBufferId>> swaps{};  // As in the plan.
};
// ...`count` times, or else until the mutable buffer is zero.
struct EndLoop {
  MutableBufferId buffer;
};

}  // namespace ir

using AnyKind = std::variant<ir::Constant, ir::Literal, ir::Iota, ir::Load, ir::Store, ir::Copy, ir::Map,
                             ir::View, ir::Pad, ir::Concat, ir::Stack, ir::Gather, ir::Scatter, ir::Reduce,
                             ir::SerialReduce, ir::Contraction, ir::Scores, ir::Attend, ir::Check, ir::Loop,
                             ir::EndLoop, ir::Iteration, ir::SymbolicSize>;

// Its copying is compiled once, which saves seconds in each file that holds a node.
struct Operation : AnyKind {
  using AnyKind::AnyKind;
  Operation(const Operation&);
  Operation(Operation&&) noexcept;
  Operation& operator=(const Operation&);
  Operation& operator=(Operation&&) noexcept;
  ~Operation();
};

// One callable from several, for std::visit.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

struct Node {
  Operation op;
  DType type = DType::kUnknown;
  Size count = 0;
  std::vector<NodeId> operands;

  bool rounded = false;         // Else a narrow float may keep fp32's precision. See group/rounding.h.
  bool alone = false;           // Shares its kernel with no other stored value.
  bool rematerialized = false;  // A constant that is never stored. See weights/weights.h.
  bool tests_overflow = false;  // As it is rounded to FP16. See group/rounding.h.
  When when = When::kAlways;

  Phase phase = Phase::kRun;              // kLoad when it depends on constants alone.
  MutableBufferId predicate = kNoBuffer;  // It runs only while this int32 is not zero.
  std::string_view origin;                // The name of the TOSA operator that it came from.
  // A view of a constant that depends on a symbolic size, as a broadcast bias does. It counts as a constant,
  // but is never stored. Any other node that depends on one is computed in each run.
  bool varies = false;
  // It is computed in each run, but would be a constant if the sizes were fixed.
  bool from_sizes = false;

  template <typename... Kinds>
  bool Is() const {
    return (std::holds_alternative<Kinds>(op) || ...);
  }
  template <typename Kind>
  const Kind& As() const {
    return std::get<Kind>(op);
  }
  // Null for another kind.
  template <typename Kind>
  const Kind* If() const {
    return std::get_if<Kind>(&op);
  }
  bool Applies(ScalarOp scalar) const { return Is<ir::Map>() && As<ir::Map>().op == scalar; }
  // Of a Reduce or a SerialReduce, else null.
  const ir::Reduction* reduction() const;
  // Of a Contraction, Scores or Attend, else null.
  const Contraction* product() const;
  // Of a Load, a Store, a Scatter in place, a Check or an EndLoop, else kNoBuffer.
  MutableBufferId buffer() const;
  bool WritesBuffer() const { return Is<ir::Store, ir::Scatter, ir::Check>() && buffer() != kNoBuffer; }

  Size Bytes() const;
  bool IsLeaf() const {
    return Is<ir::Constant, ir::Literal, ir::Iota, ir::Iteration, ir::SymbolicSize, ir::Load>();
  }
  bool IsStatic() const { return phase == Phase::kLoad; }
};

inline constexpr uint32_t kOverflow = 0;

struct Program {
  std::vector<MutableBuffer> mutable_buffers;  // Inputs, then outputs, then the rest.
  std::vector<Node> nodes;
  std::vector<std::shared_ptr<const void>> storage;  // Keeps the constants' data alive.

  MutableBufferId status = kNoBuffer;  // Only a program that can fail has one.
  std::vector<std::string> failures;   // Their messages.
  bool overflow_fails = false;         // Then it is failure kOverflow.

  const Node& operator[](NodeId id) const { return nodes[id]; }
  bool IsCountedLoop(MutableBufferId predicate) const {
    return predicate != kNoBuffer && mutable_buffers[predicate].role == MutableBuffer::Role::kCountedLoop;
  }
  // The flag that kernels test for this predicate, or kNoBuffer.
  MutableBufferId FlagOf(MutableBufferId predicate) const {
    return IsCountedLoop(predicate) ? mutable_buffers[predicate].enclosing : predicate;
  }
  // For each node, those that have it as an operand.
  std::vector<std::vector<NodeId>> Readers() const;
};

Size BytesOf(DType type, const Size& count);

// The load behind a snapshot, as Builder::Load makes them. Null for any other node.
const Node* SnapshotOf(const Program& program, const Node& node);

// What a Store, a Scatter or a Check writes.
inline NodeId StoredValue(const Node& write) { return write.operands[write.Is<ir::Scatter>() ? 2 : 0]; }

// The type in which sums of `type` are kept: fp32, int32, int48 or bool.
DType AccumulatorOf(DType type);

// The bits, in `type`, of the value that leaves another as it is.
uint64_t IdentityOf(Combiner combiner, DType type);

// Whether the result is always one of the terms, so that it is the same in any order.
inline bool Selects(Combiner combiner) {
  return combiner != Combiner::kSum && combiner != Combiner::kProduct;
}

inline bool IsNarrowFloat(DType type) { return IsFloat(type) && type != DType::kFp32; }

}  // namespace tosavk::compiler
