#include "tosavk/dtype.h"

#include <array>

namespace tosavk {
namespace {

struct Row {
  std::string_view name;
  uint32_t bits;
  bool is_float = false;
};

constexpr std::array<Row, 13> kRows = {{{"unknown", 0},
                                        {"bool", 8},
                                        {"int4", 4},
                                        {"int8", 8},
                                        {"int16", 16},
                                        {"int32", 32},
                                        {"int48", 64},
                                        {"fp32", 32, true},
                                        {"fp16", 16, true},
                                        {"bf16", 16, true},
                                        {"shape", 64},
                                        {"fp8e4m3", 8, true},
                                        {"fp8e5m2", 8, true}}};

const Row& RowOf(DType type) {
  const auto index = static_cast<size_t>(type);
  return kRows[index < kRows.size() ? index : 0];
}

}  // namespace

std::string_view Name(DType type) { return RowOf(type).name; }

uint32_t StorageBits(DType type) { return RowOf(type).bits; }

uint64_t StorageBytes(DType type, uint64_t count) { return (count * StorageBits(type) + 7) / 8; }

bool IsFloat(DType type) { return RowOf(type).is_float; }

}  // namespace tosavk
