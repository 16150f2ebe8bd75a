#include "compiler/lower/bounds.h"

#include <algorithm>
#include <bit>

#include "base/mapping.h"
#include "tosa/elements.h"

namespace tosavk::compiler {
namespace {

constexpr Interval kAnything{INT64_MIN, INT64_MAX};

bool IsTracked(DType type) { return !IsFloat(type) && StorageBits(type) <= 32; }

Interval RangeOf(DType type) {
  if (type == DType::kBool) return {0, 1};
  const int64_t half = int64_t{1} << (StorageBits(type) - 1);
  return {-half, half - 1};
}

Interval Exactly(DType type, uint64_t bits) {
  const auto x = static_cast<int64_t>(tosa::Decode(type, bits));
  return {x, x};
}

Interval Hull(Interval a, Interval b) { return {std::min(a.least, b.least), std::max(a.most, b.most)}; }

// Of a function that is monotonic in each operand.
Interval Corners(Interval a, Interval b, const auto& function) {
  const auto [least, most] = std::minmax<int64_t>({function(a.least, b.least), function(a.least, b.most),
                                                   function(a.most, b.least), function(a.most, b.most)});
  return {least, most};
}

// The least and greatest element in terms of the symbolic sizes, which an interval of numbers would lose. It
// follows only sums of counters, sizes and their multiples. Those wrap round to the right value.
std::optional<std::pair<Size, Size>> SymbolicRange(const Program& program, NodeId id, int depth = 0) {
  constexpr int kMaxDepth = 8;
  const Node& node = program[id];
  if (node.type != DType::kInt32 || depth == kMaxDepth) return std::nullopt;
  if (const auto* size = node.If<ir::SymbolicSize>()) return std::pair(size->value, size->value);
  if (const auto* iteration = node.If<ir::Iteration>()) return std::pair(Size(), iteration->count - 1);
  if (node.Is<ir::Iota>()) return std::pair(Size(), node.count - 1);
  if (const auto* literal = node.If<ir::Literal>()) {
    const Size value = static_cast<int32_t>(literal->bits);
    return std::pair(value, value);
  }
  if (node.Is<View>()) return SymbolicRange(program, node.operands[0], depth + 1);
  if (!node.Applies(ScalarOp::kAdd) && !node.Applies(ScalarOp::kSub) && !node.Applies(ScalarOp::kMul))
    return std::nullopt;
  const auto a = SymbolicRange(program, node.operands[0], depth + 1);
  const auto b = a ? SymbolicRange(program, node.operands[1], depth + 1) : std::nullopt;
  const auto is_small = [](const auto& range) {
    return range && range->first.Least() >= INT32_MIN && range->second.Most() <= INT32_MAX;
  };
  if (!is_small(a) || !is_small(b)) return std::nullopt;
  if (node.Applies(ScalarOp::kAdd)) return std::pair(a->first + b->first, a->second + b->second);
  if (node.Applies(ScalarOp::kSub)) return std::pair(a->first - b->second, a->second - b->first);
  if (a->first.Least() < 0) return std::nullopt;
  if (b->first.Least() >= 0) return std::pair(a->first * b->first, a->second * b->second);
  if (b->second.Most() <= 0) return std::pair(a->second * b->first, a->first * b->second);
  return std::nullopt;
}

}  // namespace

bool Bounds::AreBelow(NodeId id, const Size& count) {
  if (Of(id).Within(0, count.Least() - 1)) return true;
  if (count.IsFixed()) return false;
  // Positions that are held to the end of their axis, as a resize's are.
  while (program_[id].Is<View>()) id = program_[id].operands[0];
  if (program_[id].Applies(ScalarOp::kMinimum) && Of(id).least >= 0) id = program_[id].operands[1];
  const auto range = SymbolicRange(program_, id);
  return range && range->first.Least() >= 0 && AlwaysBelow(range->second, count);
}

// Depth first, without recursion, since a chain may be long.
Interval Bounds::Of(NodeId id) {
  for (std::vector<NodeId> pending = {id}; !pending.empty();) {
    const NodeId next = pending.back();
    const Node& node = program_[next];
    const size_t waiting = pending.size();
    const bool derives = !node.product() && std::ranges::all_of(node.operands, [&](NodeId operand) {
      return IsTracked(program_[operand].type);
    });
    if (!known_.contains(next) && derives) {
      std::ranges::copy_if(node.operands, std::back_inserter(pending),
                           [&](NodeId operand) { return !known_.contains(operand); });
    }
    if (pending.size() > waiting) continue;
    pending.pop_back();
    if (known_.contains(next)) continue;
    // What may wrap round can be anything.
    const Interval all = RangeOf(node.type), derived = derives ? Derive(node) : all;
    known_.emplace(next, derived.Within(all.least, all.most) ? derived : all);
  }
  return known_.at(id);
}

Interval Bounds::Derive(const Node& node) const {
  const auto in = [&](size_t i) { return known_.at(node.operands[i]); };
  if (const auto* literal = node.If<ir::Literal>()) return Exactly(node.type, literal->bits);
  if (node.Is<ir::Iota>()) return {0, node.count.Most() - 1};
  if (const auto* size = node.If<ir::SymbolicSize>()) return {size->value.Least(), size->value.Most()};
  if (const auto* iteration = node.If<ir::Iteration>()) return {0, iteration->count.Most() - 1};
  if (node.Is<ir::Map>()) return DeriveMap(node);
  if (node.Is<ir::View, ir::Copy, ir::Gather>()) return in(0);
  if (node.Is<ir::Scatter>()) return Hull(in(0), in(2));
  Interval hull{INT64_MAX, INT64_MIN};
  if (const auto* constant = node.If<ir::Constant>()) {
    int64_t left = node.count.Pin();
    const Result<> read = ConstantSource(constant->data).ForEachBlock([&](std::span<const std::byte> block) {
      const int64_t count = std::min<int64_t>(left, std::ssize(block) * 8 / StorageBits(node.type));
      for (int64_t i = 0; i < count; ++i)
        hull = Hull(hull, Exactly(node.type, tosa::ElementBits(node.type, block, i)));
      left -= count;
      return true;
    });
    return read ? hull : kAnything;
  }
  if (node.Is<ir::Pad, ir::Concat>()) {
    for (const NodeId operand : node.operands) hull = Hull(hull, known_.at(operand));
    return hull;
  }
  const ir::Reduction* reduction = node.reduction();
  if (!reduction || node.operands.size() > 1 || reduction->combiner == Combiner::kProduct) return kAnything;
  const Size terms = Selects(reduction->combiner) ? 1 : reduction->domain.length;
  return terms.Most() > INT32_MAX
             ? kAnything
             : Corners(in(0), {std::max<int64_t>(terms.Least(), 1), terms.Most()}, std::multiplies());
}

Interval Bounds::DeriveMap(const Node& node) const {
  using enum ScalarOp;
  const auto in = [&](size_t i) { return known_.at(node.operands[std::min(i, node.operands.size() - 1)]); };
  const Interval a = in(0), b = in(1), c = in(2);
  const auto greatest = [](int64_t x, int64_t y) { return std::max(x, y); };
  const auto least = [](int64_t x, int64_t y) { return std::min(x, y); };
  const auto& map = node.As<ir::Map>();
  switch (map.op) {
    case kAdd: return Corners(a, b, std::plus());
    case kSub: return Corners(a, b, std::minus());
    case kMul: return Corners(a, b, std::multiplies());
    case kDivide: return b.Contains(0) ? kAnything : Corners(a, b, std::divides());
    case kMaximum:
    case kOr: return Corners(a, b, greatest);
    case kMinimum:
    case kAnd: return Corners(a, b, least);
    case kClamp: return Corners(Corners(a, b, greatest), c, least);
    case kSelect: return a.least == 1 ? b : a.most == 0 ? c : Hull(b, c);
    case kAbs: return {0, std::max(-a.least, a.most)};
    case kGreater: return Corners(a, b, std::greater());
    case kGreaterEqual: return Corners(a, b, std::greater_equal());
    case kEqual: return {0, a.least <= b.most && b.least <= a.most};
    case kNot: return {1 - a.most, 1 - a.least};
    case kToInt:
    case kTruncate: return a;
    case kBitAnd:
      if (a.least < 0 && b.least < 0) return kAnything;
      return {0, std::min(a.least < 0 ? b.most : a.most, b.least < 0 ? a.most : b.most)};
    case kBitOr:
    case kBitXor:
      if (a.least < 0 || b.least < 0) return kAnything;
      return {0, (int64_t{1} << std::bit_width<uint64_t>(a.most | b.most)) - 1};
    case kShiftRight:
    case kLogicalShiftRight:
      if (!b.Within(0, 31) || (map.op == kShiftRight ? map.immediates[1] != 0 : a.least < 0))
        return kAnything;
      return Corners(a, b, [](int64_t x, int64_t amount) { return x >> amount; });
    default: return kAnything;
  }
}

}  // namespace tosavk::compiler
