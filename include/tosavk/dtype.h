// Element types, and how they lie in a buffer.
#pragma once

#include <cstdint>
#include <string_view>

namespace tosavk {

// Numbered as in a TOSA file.
enum class DType : uint8_t {
  kUnknown = 0,
  kBool = 1,  // One byte. Written as 0 or 1; any other value reads as true.
  kInt4 = 2,  // Two to a byte, low nibble first.
  kInt8 = 3,
  kInt16 = 4,
  kInt32 = 5,
  kInt48 = 6,  // Eight bytes, sign-extended.
  kFp32 = 7,
  kFp16 = 8,
  kBf16 = 9,
  kShape = 10,  // Eight bytes. Only for operands that are known at load.
  kFp8E4M3 = 11,
  kFp8E5M2 = 12,
  // TOSA has none of these. A `Model` converts between them and the types that a device holds.
  kInt64 = 64,
  kUint4 = 65,
  kUint8 = 66,
  kUint16 = 67,
  kUint32 = 68,
  kUint64 = 69,
  kFp64 = 70,
};

// "int8", "fp16", "fp8e4m3", and so on.
std::string_view Name(DType type);

// The room that one element takes in a buffer.
uint32_t StorageBits(DType type);

// The size of a dense tensor. `count` must be below 2^57.
uint64_t StorageBytes(DType type, uint64_t count);

bool IsFloat(DType type);
bool IsUnsigned(DType type);

// The type that `Name` gives this name, or kUnknown.
DType TypeNamed(std::string_view name);

}  // namespace tosavk
