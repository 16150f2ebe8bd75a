#include "onnx/file/file.h"

#include <utility>

namespace tosavk::onnx {
namespace {

using enum DType;

struct Row {
  std::string_view name;
  DType type = kUnknown;
};

// clang-format off
constexpr Row kElements[] = {
    {"an unknown type"}, {"float32", kFp32}, {"uint8", kUint8}, {"int8", kInt8}, {"uint16", kUint16},
    {"int16", kInt16}, {"int32", kInt32}, {"int64", kInt64}, {"string"}, {"bool", kBool}, {"float16", kFp16},
    {"float64", kFp64}, {"uint32", kUint32}, {"uint64", kUint64}, {"complex64"}, {"complex128"},
    {"bfloat16", kBf16}, {"float8e4m3fn", kFp8E4M3}, {"float8e4m3fnuz"}, {"float8e5m2", kFp8E5M2},
    {"float8e5m2fnuz"}, {"uint4", kUint4}, {"int4", kInt4}, {"float4e2m1"}, {"float8e8m0"}, {"uint2"}, {"int2"},
    {"float6e2m3"}, {"float6e3m2"}};
// clang-format on

const Row& RowOf(Element element) {
  const auto index = static_cast<size_t>(std::to_underlying(element));
  return kElements[index < std::size(kElements) ? index : 0];
}

}  // namespace

DType TypeOf(Element element) { return RowOf(element).type; }

std::string_view Name(Element element) { return RowOf(element).name; }

size_t ElementBytes(DType type) { return StorageBytes(type, 1); }

}  // namespace tosavk::onnx
