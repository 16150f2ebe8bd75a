#include "tosavk/dtype.h"

#include <algorithm>
#include <utility>

namespace tosavk {
namespace {

using enum DType;

struct Row {
  DType type;
  std::string_view name;
  uint32_t bits;
  enum : uint8_t { kOther, kFloat, kUnsigned } kind = kOther;
};

// TOSA's types by their numbers, and then the others in order.
constexpr Row kRows[] = {{kUnknown, "unknown", 0},
                         {kBool, "bool", 8},
                         {kInt4, "int4", 4},
                         {kInt8, "int8", 8},
                         {kInt16, "int16", 16},
                         {kInt32, "int32", 32},
                         {kInt48, "int48", 64},
                         {kFp32, "fp32", 32, Row::kFloat},
                         {kFp16, "fp16", 16, Row::kFloat},
                         {kBf16, "bf16", 16, Row::kFloat},
                         {kShape, "shape", 64},
                         {kFp8E4M3, "fp8e4m3", 8, Row::kFloat},
                         {kFp8E5M2, "fp8e5m2", 8, Row::kFloat},
                         {kInt64, "int64", 64},
                         {kUint4, "uint4", 4, Row::kUnsigned},
                         {kUint8, "uint8", 8, Row::kUnsigned},
                         {kUint16, "uint16", 16, Row::kUnsigned},
                         {kUint32, "uint32", 32, Row::kUnsigned},
                         {kUint64, "uint64", 64, Row::kUnsigned},
                         {kFp64, "fp64", 64, Row::kFloat}};

const Row& RowOf(DType type) {
  constexpr size_t kGap = std::to_underlying(kInt64) - std::to_underlying(kFp8E5M2) - 1;
  const size_t index = std::to_underlying(type) - (type >= kInt64 ? kGap : 0);
  return kRows[index < std::size(kRows) && kRows[index].type == type ? index : 0];
}

}  // namespace

std::string_view Name(DType type) { return RowOf(type).name; }

uint32_t StorageBits(DType type) { return RowOf(type).bits; }

uint64_t StorageBytes(DType type, uint64_t count) { return (count * StorageBits(type) + 7) / 8; }

bool IsFloat(DType type) { return RowOf(type).kind == Row::kFloat; }

bool IsUnsigned(DType type) { return RowOf(type).kind == Row::kUnsigned; }

DType TypeNamed(std::string_view name) {
  const Row* row = std::ranges::find(kRows, name, &Row::name);
  return row == std::end(kRows) ? kUnknown : row->type;
}

}  // namespace tosavk
