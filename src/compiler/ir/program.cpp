#include "compiler/ir/program.h"

#include <algorithm>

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

}  // namespace

Operation::Operation(const Operation&) = default;
Operation::Operation(Operation&&) noexcept = default;
Operation& Operation::operator=(const Operation&) = default;
Operation& Operation::operator=(Operation&&) noexcept = default;
Operation::~Operation() = default;

const ir::Reduction* Node::reduction() const {
  if (const auto* reduce = If<ir::Reduce>()) return reduce;
  return If<ir::SerialReduce>();
}

const Contraction* Node::product() const {
  if (const auto* scores = If<ir::Scores>()) return &scores->shape;
  if (const auto* attend = If<ir::Attend>()) return &attend->shape;
  return If<Contraction>();
}

MutableBufferId Node::buffer() const {
  if (const auto* load = If<ir::Load>()) return load->buffer;
  if (const auto* store = If<ir::Store>()) return store->buffer;
  if (const auto* scatter = If<ir::Scatter>()) return scatter->buffer;
  if (const auto* check = If<ir::Check>()) return check->buffer;
  return Is<ir::EndLoop>() ? As<ir::EndLoop>().buffer : kNoBuffer;
}

std::vector<std::vector<NodeId>> Program::Readers() const {
  std::vector<std::vector<NodeId>> readers(nodes.size());
  for (NodeId id = 0; id < nodes.size(); ++id) {
    for (const NodeId operand : nodes[id].operands) readers[operand].push_back(id);
  }
  return readers;
}

Size BytesOf(DType type, const Size& count) { return CeilDiv(count * StorageBits(type), 8); }

Size Node::Bytes() const { return BytesOf(type, count); }

const Node* SnapshotOf(const Program& program, const Node& node) {
  const Node* source = node.Is<ir::Copy>() ? &program[node.operands[0]] : nullptr;
  return source && source->Is<ir::Load>() ? source : nullptr;
}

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

}  // namespace tosavk::compiler
