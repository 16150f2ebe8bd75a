// The compiler's one IR: a list of nodes over flat tensors, each defined before its uses. A tensor
// has an element count and no shape, so RESHAPE is nothing; nodes that need axes carry their own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/view.h"
#include "compiler/tiling.h"
#include "tosavk/dtype.h"

namespace tosavk::compiler {

using NodeId = uint32_t;
using CellId = uint32_t;
inline constexpr CellId kNoCell = UINT32_MAX;

// Memory with an identity: all that is not a value of the dataflow graph.
struct Cell {
  enum class Role : uint8_t { kInput, kOutput, kVariable, kLocal };
  Role role;
  DType type;
  int64_t count;
};

enum class Kind : uint8_t {
  kConstant,  // `data`.
  kLiteral,   // One element, `bits`.
  kIota,      // 0, 1, 2, ...
  kLoad,      // What `cell` holds now.
  kStore,     // (value) into `cell`.
  kCopy,      // (value), which is sure to be stored.
  kMap,       // `expression` of operands that have equal counts.
  kView,      // (value) through `view`.
  kPad,       // (value, fill) with `padding`.
  kConcat,    // (pieces...) along the middle axis of `domain`.
  kGather,    // (values in `domain`, indices [outer, w]) gives [outer, w, inner].
  kScatter,   // (base in `domain`, indices [outer, w], updates [outer, w, inner]).
  kReduce,    // (value) or (a, b), multiplied: `combiner` over the middle axis of `domain`.
  kFold,      // The same, but by one invocation per result, so that it fuses like a kMap.
  kContract,  // (a [batch, m, k], b [batch, n, k]) gives [batch, m, n].
  kLoop,      // Repeats the nodes up to its kEndLoop...
  kEndLoop,   // ...until `cell` is zero.
};

enum class Phase : uint8_t { kLoad, kReset, kRun };

enum class Combiner : uint8_t { kSum, kProduct, kMax, kMin, kMaxNumber, kMinNumber, kAll, kAny };

// A flat tensor seen as [outer, length, inner].
struct Domain {
  int64_t outer = 1, length = 1, inner = 1;
  bool operator==(const Domain&) const = default;
};

struct PadAxis {
  int64_t size, before = 0, after = 0;
  int64_t Padded() const { return before + size + after; }
};

// Expressions of the operator table that the compiler looks for.
inline constexpr std::string_view kSelect = "$0 ? $1 : $2", kMultiply = "op_mul($0, $1, $2)";

struct Node {
  Kind kind;
  DType type = DType::kUnknown;
  int64_t count = 0;
  std::vector<NodeId> operands;

  std::span<const std::byte> data;
  uint64_t bits = 0;
  CellId cell = kNoCell;
  // GLSL over $0, $1, ..., which are float, int, bool or, for int48, uvec2. Never text from a model.
  std::string expression;
  View view;
  std::vector<PadAxis> padding;
  Domain domain;
  Combiner combiner = Combiner::kSum;
  Contraction contraction;
  Tiling tiling;

  // A narrow float stays in fp32 inside a kernel, unless it `rounds`, as the result of a CAST must.
  bool rounds = false;
  bool alone = false;  // Shares its kernel with no other stored value.

  Phase phase = Phase::kRun;  // kLoad when it depends on constants alone.
  CellId gate = kNoCell;      // It runs only while this int32 cell is not zero.
  std::string_view origin;    // The name of the TOSA operator that it came from.

  uint64_t Bytes() const;
  bool IsLeaf() const { return kind <= Kind::kLoad; }
  bool IsStatic() const { return phase == Phase::kLoad; }
};

struct Program {
  std::vector<Cell> cells;  // Inputs, then outputs, then the rest.
  std::vector<Node> nodes;
  std::vector<std::shared_ptr<const void>> storage;  // Keeps `Node::data` alive.

  const Node& operator[](NodeId id) const { return nodes[id]; }
};

// The type in which sums of `type` are kept: fp32, int32, int48 or bool.
DType AccumulatorOf(DType type);

// The bits, in `type`, of the value that leaves another as it is.
uint64_t IdentityOf(Combiner combiner, DType type);

std::string_view Name(Combiner combiner);

std::string Print(const Program& program);

}  // namespace tosavk::compiler
