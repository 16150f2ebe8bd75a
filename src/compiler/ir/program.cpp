#include "compiler/ir/program.h"

#include <algorithm>
#include <array>

#include "base/result.h"

namespace tosavk::compiler {
namespace {

struct FloatBits {
  uint64_t one, largest, nan;
};

// fp8e4m3 has no infinity, so its largest value stands in.
FloatBits BitsOf(DType type) {
  switch (type) {
    case DType::kFp16: return {0x3c00, 0x7c00, 0x7e00};
    case DType::kBf16: return {0x3f80, 0x7f80, 0x7fc0};
    case DType::kFp8E4M3: return {0x38, 0x7e, 0x7f};
    case DType::kFp8E5M2: return {0x3c, 0x7c, 0x7e};
    default: return {0x3f800000, 0x7f800000, 0x7fc00000};
  }
}

std::string PrintDetails(const Node& node) {
  const std::string domain = Format("[{}, {}, {}]", node.domain.outer, node.domain.length, node.domain.inner);
  std::string text;
  switch (node.kind) {
    case Kind::kLiteral: return Format(" {:#x}", node.bits);
    case Kind::kLoad:
    case Kind::kStore:
    case Kind::kEndLoop: return Format(" @{}", node.cell);
    case Kind::kMap: return Format(" {{{}}}{}", node.expression, node.rounds ? " rounded" : "");
    case Kind::kView:
      for (const View::Axis& axis : node.view.axes) {
        text += Format(" {}:{}{}", axis.size, axis.reversed ? "-" : "", axis.stride);
      }
      return node.view.offset == 0 ? text : Format("{} +{}", text, node.view.offset);
    case Kind::kPad:
      for (const PadAxis& axis : node.padding)
        text += Format(" {}+{}+{}", axis.before, axis.size, axis.after);
      return text;
    case Kind::kConcat:
    case Kind::kGather:
    case Kind::kScatter: return " " + domain;
    case Kind::kReduce:
    case Kind::kFold: return Format(" {} {}", Name(node.combiner), domain);
    case Kind::kContract: {
      const Contraction& c = node.contraction;
      return Format(" {}x{}{}x{}{}x{} {}", c.batch, c.m, c.a_transposed ? "t" : "", c.n,
                    c.b_transposed ? "t" : "", c.k, node.tiling.m != 0 ? Print(node.tiling) : "");
    }
    default: return text;
  }
}

std::string PrintNode(const Node& node) {
  constexpr std::array kNames = {"constant", "literal", "iota",     "load",   "store",   "copy",
                                 "map",      "view",    "pad",      "concat", "gather",  "scatter",
                                 "reduce",   "fold",    "contract", "loop",   "end_loop"};
  std::string text = kNames[static_cast<size_t>(node.kind)];
  for (const NodeId operand : node.operands) text += Format(" %{}", operand);
  text += PrintDetails(node);
  if (node.count != 0) text += Format(" : {}[{}]", Name(node.type), node.count);
  if (node.alone) text += " alone";
  if (node.phase == Phase::kReset) text += " at reset";
  if (node.gate != kNoCell) text += Format(" if @{}", node.gate);
  return text;
}

}  // namespace

uint64_t Node::Bytes() const { return StorageBytes(type, std::min(count, int64_t{1} << 56)); }

DType AccumulatorOf(DType type) {
  if (type == DType::kBool || type == DType::kInt48) return type;
  return IsFloat(type) ? DType::kFp32 : DType::kInt32;
}

uint64_t IdentityOf(Combiner combiner, DType type) {
  const uint64_t sign = uint64_t{1} << (StorageBits(type) - 1);
  const bool real = IsFloat(type);
  switch (combiner) {
    case Combiner::kSum:
    case Combiner::kAny: return 0;
    case Combiner::kAll: return 1;
    case Combiner::kProduct: return real ? BitsOf(type).one : 1;
    case Combiner::kMax: return real ? sign | BitsOf(type).largest : sign;
    case Combiner::kMin: return real ? BitsOf(type).largest : sign - 1;
    case Combiner::kMaxNumber:
    case Combiner::kMinNumber: return BitsOf(type).nan;
  }
  return 0;
}

std::string_view Name(Combiner combiner) {
  constexpr std::array kNames = {"sum", "product", "max", "min", "max_number", "min_number", "all", "any"};
  return kNames[static_cast<size_t>(combiner)];
}

std::string Print(const Program& program) {
  constexpr std::array kRoles = {"input", "output", "variable", "local"};
  std::string text;
  for (size_t i = 0; i < program.cells.size(); ++i) {
    const Cell& cell = program.cells[i];
    text +=
        Format("@{} = {} : {}[{}]\n", i, kRoles[static_cast<size_t>(cell.role)], Name(cell.type), cell.count);
  }
  for (size_t i = 0; i < program.nodes.size(); ++i)
    text += Format("%{} = {}\n", i, PrintNode(program.nodes[i]));
  return text;
}

}  // namespace tosavk::compiler
