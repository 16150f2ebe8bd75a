#include "onnx/algebra/narrowing.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "base/large_bytes.h"
#include "base/parallel.h"

namespace tosavk::onnx {
namespace {

constexpr int32_t kMagnitude = 0x7fffffff, kInfinity = 0x7f800000;
constexpr size_t kFloatsForThread = 1 << 20;

int32_t BitsAt(std::span<const std::byte> floats, size_t index) {
  int32_t bits = 0;
  std::memcpy(&bits, floats.data() + index * sizeof bits, sizeof bits);
  return bits;
}

// Drops the low bits, and rounds to nearest even.
int32_t ShiftRounding(int32_t bits, int count) {
  return (bits + (1 << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

int32_t Bf16Magnitude(int32_t size) {
  return size > kInfinity ? 0x7fc0 : ShiftRounding(std::min(size, kInfinity), 16);
}

int32_t Fp16Magnitude(int32_t size) {
  constexpr int32_t kLeastNormal = std::bit_cast<int32_t>(0x1p-14F),
                    kOverflow = std::bit_cast<int32_t>(0x1p16F);
  constexpr int32_t kBiasGap = (127 - 15) << 23;
  // The last bit of a half is worth 2^-24, as an FP16 subnormal's is, so the addition does the rounding.
  const int32_t subnormal =
      std::bit_cast<int32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<int32_t>(0.5F);
  const int32_t normal = ShiftRounding(std::min(size, kOverflow) - kBiasGap, 13);
  const int32_t is_tiny = -static_cast<int32_t>(size < kLeastNormal);
  return (subnormal & is_tiny) | (normal & ~is_tiny) | (size > kInfinity ? 0x200 : 0);
}

template <int32_t (*kConvert)(int32_t)>
std::vector<std::byte> Narrow(std::span<const std::byte> floats) {
  std::vector<std::byte> halves = LargeBytes(floats.size() / 2);
  std::byte* out = halves.data();
  const size_t count = floats.size() / sizeof(float);
  InParallel(CeilDiv(count, kFloatsForThread), [=](size_t piece) {
    const size_t end = std::min((piece + 1) * kFloatsForThread, count);
    for (size_t i = piece * kFloatsForThread; i < end; ++i) {
      const int32_t bits = BitsAt(floats, i);
      const auto half = static_cast<uint16_t>(kConvert(bits & kMagnitude) | (bits >> 16 & 0x8000));
      std::memcpy(out + i * sizeof half, &half, sizeof half);
    }
  });
  return halves;
}

}  // namespace

std::vector<std::byte> NarrowFloats(std::span<const std::byte> floats, DType type) {
  return type == DType::kFp16 ? Narrow<Fp16Magnitude>(floats) : Narrow<Bf16Magnitude>(floats);
}

float Peak(std::span<const std::byte> floats) {
  int32_t peak = 0;
  for (size_t i = 0; i < floats.size() / sizeof(float); ++i) {
    const int32_t size = BitsAt(floats, i) & kMagnitude;
    peak = std::max(peak, size & -static_cast<int32_t>(size < kInfinity));
  }
  return std::bit_cast<float>(peak);
}

}  // namespace tosavk::onnx
