#include "compiler/ir/builder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/mapping.h"
#include "base/result.h"
#include "compiler/failure.h"
#include "compiler/ir/key.h"

namespace tosavk::compiler {
namespace {

// How far back a chain of views that did not merge is followed. Each of its readers would walk all of it.
constexpr int kMaxViewDepth = 16;

// Bounds the search for an equal node. One that is missed is only computed twice.
constexpr int kMostCompared = 32;

std::string KeyOf(const Node& node) {
  Key key;
  key.AddWork(node);
  key.Add(node.buffer(), node.alone, node.rematerialized, node.phase, node.predicate);
  return std::move(key.bytes);
}

bool HasEffect(const Node& node) { return node.WritesBuffer() || node.Is<ir::Loop, ir::EndLoop>(); }

// Whether it differs from every other node, however alike.
bool IsUnique(const Program& program, const Node& node) {
  if (const auto* load = node.If<ir::Load>())
    return program.mutable_buffers[load->buffer].role != MutableBuffer::Role::kInput;
  return HasEffect(node) || (node.Is<ir::Copy>() && node.As<ir::Copy>().stacked);
}

// Whether the node's own fields, or a constant that it reads, depend on a symbolic size.
bool Varies(const Program& program, const Node& node) {
  if (const View* view = node.If<View>(); view && !view->IsFixed()) return true;
  const auto is_fixed = [](const PadAxis& axis) { return axis.before.IsFixed() && axis.after.IsFixed(); };
  return !node.count.IsFixed() || node.Is<ir::SymbolicSize>() ||
         (node.Is<ir::Pad>() && !std::ranges::all_of(node.As<ir::Pad>().axes, is_fixed)) ||
         std::ranges::any_of(node.operands, [&](NodeId id) { return program[id].varies; });
}

// The bits that all elements have. None if their file cannot be read either: the upload will report that.
std::optional<uint64_t> SoleValue(std::span<const std::byte> data, size_t width) {
  std::optional<uint64_t> sole;
  const auto is_uniform = [&](std::span<const std::byte> block) {
    uint64_t bits = 0;
    std::memcpy(&bits, block.data(), width);
    const bool repeats = std::memcmp(block.data(), block.data() + width, block.size() - width) == 0;
    sole = repeats && bits == sole.value_or(bits) ? std::optional(bits) : std::nullopt;
    return sole.has_value();
  };
  return width != 0 && ConstantSource(data).ForEachBlock(is_uniform) ? sole : std::nullopt;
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

MutableBufferId Builder::AddMutableBuffer(const MutableBuffer& buffer) {
  program_.mutable_buffers.push_back(buffer);
  return static_cast<MutableBufferId>(program_.mutable_buffers.size() - 1);
}

uint32_t Builder::AddFailure(std::string message) {
  if (program_.status == kNoBuffer)
    program_.status = AddMutableBuffer({MutableBuffer::Role::kStatus, DType::kInt32, 1});
  program_.failures.push_back(std::move(message));
  return static_cast<uint32_t>(program_.failures.size() - 1);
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
    if (known.op.index() != node.op.index() || !Same(known.count, node.count) ||
        known.operands != node.operands)
      continue;
    // A tensor may have many slices, which this tells apart quickly.
    if (node.Is<View>() && node.As<View>() != known.As<View>()) continue;
    if (!IsUnique(program_, known) && KeyOf(known) == KeyOf(node)) return other;
  }
  links_[newest].last_reader = next;
  links_.push_back({.earlier_sibling = last});
  return next;
}

NodeId Builder::Add(Node node) {
  ++additions_;
  const bool reads_no_data = !HasEffect(node) && !node.Is<ir::Load, ir::Iteration>() &&
                             std::ranges::all_of(node.operands, [&](NodeId id) {
                               return program_[id].IsStatic() || program_[id].from_sizes;
                             });
  const bool reads_constants =
      reads_no_data && std::ranges::all_of(node.operands, [&](NodeId id) { return program_[id].IsStatic(); });
  const bool varies = reads_constants && Varies(program_, node);
  node.varies = varies && node.Is<View>();
  const bool is_static = reads_constants && varies == node.varies;
  node.from_sizes = reads_no_data && !is_static;
  node.phase = is_static ? Phase::kLoad : scope.phase;
  node.predicate = is_static ? kNoBuffer : scope.predicate;
  node.origin = scope.origin;

  const auto id = static_cast<NodeId>(program_.nodes.size());
  const NodeId known = IsUnique(program_, node) ? id : Intern(node, id);
  if (known != id) return known;
  links_.resize(id + 1);
  program_.nodes.push_back(std::move(node));
  return id;
}

NodeId Builder::Constant(DType type, const Size& count, std::span<const std::byte> data) {
  if (const auto bits = SoleValue(data, StorageBits(type) / 8)) return Repeat(Literal(type, *bits), count);
  if (count == 1) return Literal(type, static_cast<uint64_t>(data[0]) & 15);
  return Add({ir::Constant{data}, type, count});
}

NodeId Builder::Constant(std::vector<float> values) {
  const auto kept = std::make_shared<const std::vector<float>>(std::move(values));
  program_.storage.push_back(kept);
  return Constant(DType::kFp32, std::ssize(*kept), std::as_bytes(std::span(*kept)));
}

NodeId Builder::Literal(DType type, uint64_t bits) { return Add({ir::Literal{bits}, type, 1}); }

NodeId Builder::Int(const Size& value) {
  return value.IsFixed() ? Literal(DType::kInt32, static_cast<uint32_t>(value.Pin()))
                         : Add({ir::SymbolicSize{value}, DType::kInt32, 1});
}

NodeId Builder::Iota(const Size& count) { return Add({ir::Iota{}, DType::kInt32, count}); }

NodeId Builder::Load(MutableBufferId buffer) {
  const MutableBuffer source = program_.mutable_buffers[buffer];
  const NodeId load = Add({ir::Load{buffer}, source.type, source.count});
  return source.role == MutableBuffer::Role::kInput ? load : Copy(load, /*alone=*/true);
}

NodeId Builder::Store(MutableBufferId buffer, NodeId value, bool alone) {
  const MutableBuffer& target = program_.mutable_buffers[buffer];
  return Add({.op = ir::Store{buffer},
              .type = target.type,
              .count = target.count,
              .operands = {value},
              .alone = alone});
}

NodeId Builder::Copy(NodeId value, bool alone) {
  const Node& source = program_[value];
  return Add(
      {.op = ir::Copy{}, .type = source.type, .count = source.count, .operands = {value}, .alone = alone});
}

NodeId Builder::Map(const ir::Map& map, DType type, std::vector<NodeId> operands, bool rounded) {
  Size count = 1;
  for (const NodeId operand : operands) {
    if (Same(count, 1)) count = program_[operand].count;
  }
  for (NodeId& operand : operands) {
    if (Same(program_[operand].count, 1) && !Same(count, 1)) operand = Repeat(operand, count);
  }

  std::optional<View> sunk;
  for (const NodeId operand : operands) {
    const Node& node = program_[operand];
    if (!node.Is<View>() || node.IsStatic() || node.from_sizes) continue;
    if (const std::optional<View> sorting = node.As<View>().Sorting()) {
      sunk = sorting->Inverse(count);
      if (!sunk) continue;
      for (NodeId& each : operands) each = Through(each, *sorting);
      break;
    }
  }
  const NodeId result =
      Add({.op = map, .type = type, .count = count, .operands = std::move(operands), .rounded = rounded});
  return sunk ? Through(result, *sunk) : result;
}

NodeId Builder::Through(NodeId value, const View& view) {
  View merged = view.Canonical();
  for (int depth = 0; depth < kMaxViewDepth && program_[value].Is<View>(); ++depth) {
    const std::optional<View> both = Compose(merged, program_[value].As<View>());
    if (!both) break;
    merged = both->Canonical();
    value = program_[value].operands[0];
  }
  const Node& source = program_[value];
  if (merged == View::Dense({source.count}).Canonical()) return value;
  return Add({merged, source.type, merged.Count(), {value}});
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
  Size count = 1;
  for (const PadAxis& axis : padding) {
    count *= axis.Padded();
    if (!Same(axis.Padded(), axis.size) || axes.empty()) {
      axes.push_back(axis);
    } else {
      PadAxis& last = axes.back();
      for (Size* part : {&last.size, &last.before, &last.after}) *part *= axis.size;
    }
  }
  const auto is_bare = [](const PadAxis& axis) { return Same(axis.before, 0) && Same(axis.after, 0); };
  if (std::ranges::all_of(axes, is_bare)) return value;
  return Add({ir::Pad{std::move(axes)}, program_[value].type, count, {value, fill}});
}

NodeId Builder::Lengthen(NodeId value, const Size& length, const Size& padded, const Size& inner,
                         uint64_t bits) {
  if (Same(padded, length)) return value;
  const Size outer = program_[value].count / length / inner;
  return Pad(value, {{outer}, {length, 0, padded - length}, {inner}}, Literal(program_[value].type, bits));
}

NodeId Builder::Concat(std::vector<NodeId> operands, const Size& rows, bool rematerialized) {
  if (operands.size() == 1) return operands[0];
  Size count = 0;
  for (const NodeId operand : operands) count += program_[operand].count;
  const DType type = program_[operands[0]].type;
  return Add({.op = ir::Concat{rows},
              .type = type,
              .count = count,
              .operands = std::move(operands),
              .rematerialized = rematerialized});
}

NodeId Builder::Gather(NodeId values, NodeId indices, const Domain& domain) {
  const Size count = program_[indices].count * domain.inner;
  return Add({ir::Gather{domain}, program_[values].type, count, {values, indices}});
}

NodeId Builder::Reduce(Combiner combiner, DType type, std::vector<NodeId> operands, const Domain& domain) {
  if (Same(domain.length, 1)) return SerialReduce(combiner, type, std::move(operands), domain);
  return Add(
      {ir::Reduce{{combiner, domain}}, type, Product({domain.outer, domain.inner}), std::move(operands)});
}

NodeId Builder::SerialReduce(Combiner combiner, DType type, std::vector<NodeId> operands,
                             const Domain& domain) {
  if (domain.length.Pin() == 1 && operands.size() == 1 && program_[operands[0]].type == type)
    return operands[0];
  return Add({ir::SerialReduce{{combiner, domain}}, type, Product({domain.outer, domain.inner}),
              std::move(operands)});
}

NodeId Builder::Contract(NodeId a, NodeId b, const Contraction& c) {
  return Add({c, c.splits == 1 ? c.result : AccumulatorOf(c.result), Product({c.batch, c.m, c.n}), {a, b}});
}

std::optional<NodeId> Builder::LiteralOf(NodeId id) const {
  for (int depth = 0; depth < kMaxViewDepth && program_[id].Is<View>(); ++depth)
    id = program_[id].operands[0];
  return program_[id].Is<ir::Literal>() ? std::optional(id) : std::nullopt;
}

bool Builder::IsZero(NodeId id) const {
  const std::optional<NodeId> literal = LiteralOf(id);
  return literal && program_[*literal].As<ir::Literal>().bits == 0;
}

Result<Program> Rewriter::Run(Program program, const ProgramLimits& limits, const Rule& rule) {
  std::vector<Node> nodes = std::exchange(program.nodes, {});
  std::vector<uint32_t> uses(nodes.size());
  for (const Node& node : nodes) {
    for (const NodeId operand : node.operands) ++uses[operand];
  }
  Rewriter builder(std::move(program));
  builder.Reserve(nodes.size());
  std::vector<NodeId> renamed;
  for (Node& node : nodes) {
    for (NodeId& operand : node.operands) operand = renamed[operand];
    builder.scope = {node.phase, node.predicate, node.origin};
    const NodeId id = renamed.emplace_back(rule(builder, std::move(node)));
    if (id >= builder.uses_.size()) builder.uses_.resize(id + 1);
    builder.uses_[id] += uses[builder.old_id_++];
    TRY(CheckEffort(builder.effort(), limits));
  }
  return std::move(builder).Finish();
}

}  // namespace tosavk::compiler
