// Operators that map each element on its own.
#include "base/result.h"
#include "compiler/lower/operators.h"
#include "tosa/operators.h"

namespace tosavk::compiler {
namespace {

void Substitute(std::string& text, std::string_view name, std::string_view value) {
  if (const size_t at = text.find(name); at != std::string::npos) text.replace(at, name.size(), value);
}

std::string CastExpression(DType from, DType to) {
  if (to == DType::kBool) return "$0 != 0";
  if (to == DType::kBf16 && from == DType::kInt32) return "to_float_odd($0)";
  if (IsFloat(to)) return "float($0)";
  if (IsFloat(from)) return Format("to_int($0, {})", StorageBits(to));
  if (StorageBits(to) < StorageBits(from)) return Format("bitfieldExtract($0, 0, {})", StorageBits(to));
  return "int($0)";
}

}  // namespace

NodeId LowerPointwise(Builder& b, const Call& call) {
  std::vector<NodeId> operands;
  for (const Operand& in : call.in) {
    operands.push_back(Product(in.shape) == 1 ? in.node : b.Broadcast(in.node, in.shape, call.shape));
  }
  const DType type = call.in[0].type;
  std::string expression(tosa::Info(call.op).glsl);
  Substitute(expression, "$bits", Format("{}", StorageBits(type)));
  Substitute(expression, "$round", Format("{}", call.attributes.round));
  Substitute(expression, "$ignore", Format("{}", call.attributes.nan_mode == tosa::NanMode::kIgnore));
  for (const auto& [name, bits] :
       {std::pair("$min", call.attributes.min_bits), std::pair("$max", call.attributes.max_bits)}) {
    if (!expression.contains(name)) continue;
    Substitute(expression, name, Format("${}", operands.size()));
    operands.push_back(b.Literal(type, bits));
  }
  return b.Map(std::move(expression), call.type, std::move(operands));
}

NodeId LowerCast(Builder& b, const Call& call) {
  const DType from = call.in[0].type, to = call.type;
  // Every 8-bit value fits each wider float.
  const bool rounds = IsFloat(to) && to != DType::kFp32 && StorageBits(from) > 8;
  return b.Map(CastExpression(from, to), to, {call.in[0].node}, rounds);
}

NodeId LowerRescale(Builder& b, const Call& call) {
  const tosa::Attributes& attributes = call.attributes;
  const DType from = call.in[0].type;
  const auto extend = [](std::string_view operand, DType type, bool is_unsigned) {
    return is_unsigned ? Format("({} & {})", operand, (1 << StorageBits(type)) - 1) : std::string(operand);
  };
  const std::string value = from == DType::kInt48
                                ? "$0"
                                : Format("{} - {}", extend("$0", from, attributes.input_unsigned),
                                         extend("$3", from, attributes.input_unsigned));
  const std::string scaled = Format("apply_scale({}, $1, $2, {}) + {}", value,
                                    attributes.rounding_mode == tosa::RoundingMode::kDouble,
                                    extend("$4", call.type, attributes.output_unsigned));
  const auto per_channel = [&](const Operand& in) {
    return b.Broadcast(in.node, {1, in.shape[0]}, {Product(call.shape) / in.shape[0], in.shape[0]});
  };
  return b.Map(
      Format("saturate{}({}, {})", attributes.output_unsigned ? "_unsigned" : "", scaled,
             StorageBits(call.type)),
      call.type,
      {call.in[0].node, per_channel(call.in[1]), per_channel(call.in[2]), call.in[3].node, call.in[4].node});
}

NodeId LowerTable(Builder& b, const Call& call) {
  // In the order that the operand is stored in, as a Map would be.
  const StoredOrder order(b, call.in[0], 0);
  const NodeId x = order.Enter(b, call.in[0]);
  const auto entry = [&](const char* index) {
    return b.Gather(call.in[1].node, b.Map(index, DType::kInt32, {x}), {1, call.in[1].shape[0], 1});
  };
  if (call.in[0].type == DType::kInt8) return order.Leave(b, entry("$0 + 128"), call.shape);
  const NodeId base = entry("($0 >> 7) + 256"), next = entry("($0 >> 7) + 257");
  return order.Leave(b, b.Map("$0 * 128 + ($1 - $0) * ($2 & 127)", call.type, {base, next, x}), call.shape);
}

}  // namespace tosavk::compiler
