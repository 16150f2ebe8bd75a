#include "tosa/host_types.h"

#include <algorithm>
#include <map>

#include "base/result.h"
#include "tosa/marks.h"

namespace tosavk::tosa {
namespace {

// "tosavk-type:1:uint8", where 1 is the first version of this form that has the type.
constexpr std::string_view kMark = "tosavk-type:";

std::string MarkOf(DType type) {
  return Format("{}{}:{}", kMark, type == DType::kFp64 ? 3 : Is64Bit(type) ? 2 : 1, Name(type));
}

bool CanMark(const Value& value, DType type) {
  if (Is64Bit(type) || type == DType::kFp64)
    return value.type == DType::kInt32 && !value.shape.empty() && value.shape.back() == 2;
  return IsUnsigned(type) && value.type == StoredType(type) && StorageBits(type) == StorageBits(value.type);
}

}  // namespace

DType StoredType(DType type) {
  switch (type) {
    case DType::kUint4:
    case DType::kUint8: return DType::kInt8;
    case DType::kUint16: return DType::kInt16;
    case DType::kUint32:
    case DType::kInt64:
    case DType::kUint64: return DType::kInt32;
    case DType::kFp64: return DType::kFp32;
    default: return type;
  }
}

void MarkHostTypes(Graph& graph, const HostTypes& types) {
  Marker marker(graph);
  const Block& main = graph.blocks[0];
  const auto mark = [&](ValueId id, DType type) {
    if (CanMark(graph.values[id], type)) marker.Add(id, MarkOf(type));
  };
  for (size_t i = 0; i < types.inputs.size(); ++i) mark(main.inputs[i], types.inputs[i]);
  for (size_t i = 0; i < types.outputs.size(); ++i) mark(main.outputs[i], types.outputs[i]);
}

Result<HostTypes> ReadHostTypes(const Graph& graph) {
  const Block& main = graph.blocks[0];
  std::map<ValueId, DType> marked;
  for (const Operator& op : main.operators) {
    if (op.op != Op::kIdentity || !op.location.starts_with(kMark)) continue;
    const DType type = TypeNamed(std::string_view(op.location).substr(op.location.rfind(':') + 1));
    if (op.location != MarkOf(type) || !CanMark(graph.values[op.inputs[0]], type)) {
      return Fail(ErrorCode::kUnsupported, "tensor {} has the mark {}, which this release does not know",
                  Quote(graph.values[op.inputs[0]].name), Quote(op.location));
    }
    marked[op.inputs[0]] = type;
  }
  const auto type_of = [&](ValueId id) { return marked.contains(id) ? marked[id] : graph.values[id].type; };
  HostTypes types;
  std::ranges::transform(main.inputs, std::back_inserter(types.inputs), type_of);
  std::ranges::transform(main.outputs, std::back_inserter(types.outputs), type_of);
  return types;
}

}  // namespace tosavk::tosa
