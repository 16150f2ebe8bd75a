#include "compiler/ir/builder.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/result.h"
#include "compiler/budget.h"
#include "compiler/ir/key.h"

namespace tosavk::compiler {
namespace {

// More would not leave a kernel enough arguments for its neighbours.
constexpr size_t kMaxConcatPieces = 8;

// How far back a chain of views that did not merge is followed. Each of its readers would walk all of it.
constexpr int kMaxViewDepth = 16;

// Bounds the search for an equal node. One that is missed is only computed twice.
constexpr int kMostCompared = 32;

std::string KeyOf(const Node& node) {
  Key key;
  key.AddWork(node);
  key.Add(reinterpret_cast<intptr_t>(node.data.data()), node.cell, node.alone, node.phase, node.gate);
  return std::move(key.bytes);
}

bool HasEffect(const Node& node) {
  return node.kind == Kind::kStore || node.kind == Kind::kLoop || node.kind == Kind::kEndLoop;
}

}  // namespace

Program Builder::Finish() && {
  std::vector<Node>& nodes = program_.nodes;
  std::vector<bool> live(nodes.size());
  for (size_t i = nodes.size(); i-- > 0;) {
    if (!live[i] && !HasEffect(nodes[i])) continue;
    live[i] = true;
    for (const NodeId operand : nodes[i].operands) live[operand] = true;
  }
  std::vector<NodeId> renamed(nodes.size());
  NodeId kept = 0;
  for (NodeId i = 0; i < nodes.size(); ++i) {
    if (!live[i]) continue;
    for (NodeId& operand : nodes[i].operands) operand = renamed[operand];
    if (kept != i) nodes[kept] = std::move(nodes[i]);
    renamed[i] = kept++;
  }
  nodes.erase(nodes.begin() + kept, nodes.end());
  return std::move(program_);
}

CellId Builder::AddCell(const Cell& cell) {
  program_.cells.push_back(cell);
  return static_cast<CellId>(program_.cells.size() - 1);
}

void Builder::Reserve(size_t nodes) {
  program_.nodes.reserve(nodes);
  links_.reserve(nodes);
}

NodeId Builder::Intern(const Node& node, NodeId next) {
  if (node.operands.empty()) return leaves_.try_emplace(KeyOf(node), next).first->second;
  const NodeId newest = std::ranges::max(node.operands), last = links_[newest].last_reader;
  NodeId other = last;
  for (int tried = 0; other != 0 && tried < kMostCompared; ++tried, other = links_[other].earlier_sibling) {
    const Node& known = program_[other];
    if (known.kind == node.kind && known.count == node.count && known.operands == node.operands &&
        known.view == node.view && KeyOf(known) == KeyOf(node))
      return other;
  }
  links_[newest].last_reader = next;
  links_.push_back({.earlier_sibling = last});
  return next;
}

NodeId Builder::Add(Node node) {
  ++additions_;
  const bool is_static =
      !HasEffect(node) && node.kind != Kind::kLoad &&
      std::ranges::all_of(node.operands, [&](NodeId id) { return program_[id].IsStatic(); });
  node.phase = is_static ? Phase::kLoad : scope.phase;
  node.gate = is_static ? kNoCell : scope.gate;
  node.origin = scope.origin;

  const auto id = static_cast<NodeId>(program_.nodes.size());
  const bool changes = node.kind == Kind::kLoad && program_.cells[node.cell].role != Cell::Role::kInput;
  const NodeId known = HasEffect(node) || changes ? id : Intern(node, id);
  if (known != id) return known;
  links_.resize(id + 1);
  program_.nodes.push_back(std::move(node));
  return id;
}

NodeId Builder::Constant(DType type, int64_t count, std::span<const std::byte> data) {
  const size_t width = StorageBits(type) / 8;
  if (width != 0 && std::memcmp(data.data(), data.data() + width, data.size() - width) == 0) {
    uint64_t bits = 0;
    std::memcpy(&bits, data.data(), width);
    return Repeat(Literal(type, bits), count);
  }
  if (count == 1) return Literal(type, static_cast<uint64_t>(data[0]) & 15);
  return Add({.kind = Kind::kConstant, .type = type, .count = count, .data = data});
}

NodeId Builder::Constant(std::vector<float> values) {
  const auto kept = std::make_shared<const std::vector<float>>(std::move(values));
  program_.storage.push_back(kept);
  return Constant(DType::kFp32, std::ssize(*kept), std::as_bytes(std::span(*kept)));
}

NodeId Builder::Literal(DType type, uint64_t bits) {
  return Add({.kind = Kind::kLiteral, .type = type, .count = 1, .bits = bits});
}

NodeId Builder::Iota(int64_t count) {
  return Add({.kind = Kind::kIota, .type = DType::kInt32, .count = count});
}

NodeId Builder::Load(CellId cell) {
  const Cell source = program_.cells[cell];
  const NodeId load = Add({.kind = Kind::kLoad, .type = source.type, .count = source.count, .cell = cell});
  return source.role == Cell::Role::kInput ? load : Copy(load, /*alone=*/true);
}

NodeId Builder::Store(CellId cell, NodeId value, bool alone) {
  const Cell& target = program_.cells[cell];
  return Add({.kind = Kind::kStore,
              .type = target.type,
              .count = target.count,
              .operands = {value},
              .cell = cell,
              .alone = alone});
}

NodeId Builder::Copy(NodeId value, bool alone) {
  const Node& source = program_[value];
  return Add(
      {.kind = Kind::kCopy, .type = source.type, .count = source.count, .operands = {value}, .alone = alone});
}

NodeId Builder::Map(std::string expression, DType type, std::vector<NodeId> operands, bool rounds) {
  int64_t count = 1;
  for (const NodeId operand : operands) count = std::max(count, program_[operand].count);
  for (NodeId& operand : operands) {
    if (program_[operand].count != count) operand = Repeat(operand, count);
  }

  std::optional<View> sunk;
  for (const NodeId operand : operands) {
    const Node& node = program_[operand];
    if (node.kind != Kind::kView || node.IsStatic()) continue;
    if (const std::optional<View> sorting = node.view.Sorting()) {
      sunk = sorting->Inverse(count);
      for (NodeId& each : operands) each = Through(each, *sorting);
      break;
    }
  }
  const NodeId map = Add({.kind = Kind::kMap,
                          .type = type,
                          .count = count,
                          .operands = std::move(operands),
                          .expression = std::move(expression),
                          .rounds = rounds});
  return sunk ? Through(map, *sunk) : map;
}

NodeId Builder::Through(NodeId value, const View& view) {
  View merged = view.Canonical();
  for (int depth = 0; depth < kMaxViewDepth && program_[value].kind == Kind::kView; ++depth) {
    const std::optional<View> both = Compose(merged, program_[value].view);
    if (!both) break;
    merged = both->Canonical();
    value = program_[value].operands[0];
  }
  const Node& source = program_[value];
  if (merged == View::Dense({source.count}).Canonical()) return value;
  return Add({.kind = Kind::kView,
              .type = source.type,
              .count = merged.Count(),
              .operands = {value},
              .view = merged});
}

NodeId Builder::Transpose(NodeId value, const Sizes& sizes, const std::vector<int>& order) {
  return Through(value, View::Transposed(sizes, order));
}

NodeId Builder::Broadcast(NodeId value, const Sizes& from, const Sizes& to) {
  return Through(value, View::Broadcast(from, to));
}

NodeId Builder::Pad(NodeId value, const std::vector<PadAxis>& padding, NodeId fill) {
  // An axis without padding is part of the one before it.
  std::vector<PadAxis> axes;
  int64_t count = 1;
  for (const PadAxis& axis : padding) {
    count = SaturatingMul(count, axis.Padded());
    if (axis.Padded() != axis.size || axes.empty()) {
      axes.push_back(axis);
    } else {
      PadAxis& last = axes.back();
      for (int64_t* part : {&last.size, &last.before, &last.after}) {
        *part = std::min(SaturatingMul(*part, axis.size), int64_t{1} << 60);
      }
    }
  }
  if (count == program_[value].count) return value;
  return Add({.kind = Kind::kPad,
              .type = program_[value].type,
              .count = count,
              .operands = {value, fill},
              .padding = axes});
}

NodeId Builder::Concat(std::vector<NodeId> pieces, int64_t outer, int64_t inner) {
  if (pieces.size() == 1) return pieces[0];
  if (pieces.size() > kMaxConcatPieces) {
    std::vector<NodeId> parts;
    for (auto first = pieces.begin(); first != pieces.end();) {
      const auto last = first + std::min<ptrdiff_t>(kMaxConcatPieces, pieces.end() - first);
      parts.push_back(Concat({first, last}, outer, inner));
      first = last;
    }
    return Concat(std::move(parts), outer, inner);
  }
  int64_t count = 0;
  for (const NodeId piece : pieces) count += program_[piece].count;
  return Add({.kind = Kind::kConcat,
              .type = program_[pieces[0]].type,
              .count = count,
              .operands = pieces,
              .domain = {outer, count / outer / inner, inner}});
}

NodeId Builder::Gather(NodeId values, NodeId indices, const Domain& domain) {
  return Add({.kind = Kind::kGather,
              .type = program_[values].type,
              .count = SaturatingMul(program_[indices].count, domain.inner),
              .operands = {values, indices},
              .domain = domain});
}

NodeId Builder::Reduce(Kind kind, Combiner combiner, DType type, std::vector<NodeId> operands,
                       const Domain& domain) {
  if (domain.length == 1) {
    if (operands.size() == 1 && program_[operands[0]].type == type) return operands[0];
    kind = Kind::kFold;
  }
  return Add({.kind = kind,
              .type = type,
              .count = SaturatingMul(domain.outer, domain.inner),
              .operands = std::move(operands),
              .domain = domain,
              .combiner = combiner});
}

NodeId Builder::Contract(NodeId a, NodeId b, const Contraction& contraction, const Tiling& tiling) {
  return Add({.kind = Kind::kContract,
              .type = contraction.result,
              .count = Product({contraction.batch, contraction.m, contraction.n}),
              .operands = {a, b},
              .contraction = contraction,
              .tiling = tiling});
}

bool Builder::IsZero(NodeId id) const {
  for (int depth = 0; depth < kMaxViewDepth && program_[id].kind == Kind::kView; ++depth)
    id = program_[id].operands[0];
  return program_[id].kind == Kind::kLiteral && program_[id].bits == 0;
}

Result<Program> Rewrite(Program program, const ProgramLimits& limits, const RewriteRule& rule) {
  std::vector<uint32_t> uses(program.nodes.size());
  for (const Node& node : program.nodes) {
    for (const NodeId operand : node.operands) ++uses[operand];
  }
  Builder builder({.cells = std::move(program.cells), .storage = std::move(program.storage)});
  builder.Reserve(program.nodes.size());
  std::vector<NodeId> renamed;
  for (Node& node : program.nodes) {
    const uint32_t last_uses = node.operands.empty() ? 0 : uses[node.operands.back()];
    for (NodeId& operand : node.operands) operand = renamed[operand];
    builder.scope = {node.phase, node.gate, node.origin};
    renamed.push_back(rule(builder, std::move(node), last_uses));
    TRY(CheckEffort(builder.effort(), limits));
  }
  return std::move(builder).Finish();
}

}  // namespace tosavk::compiler
