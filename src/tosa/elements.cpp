#include "tosa/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace tosavk::tosa {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are little-endian");

constexpr uint64_t Ones(uint32_t bits) { return bits >= 64 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1; }

struct FloatFormat {
  explicit FloatFormat(DType type)
      : bits(StorageBits(type)),
        fraction(type == DType::kFp32      ? 23
                 : type == DType::kFp16    ? 10
                 : type == DType::kBf16    ? 7
                 : type == DType::kFp8E4M3 ? 3
                                           : 2),
        min_exponent(2 - (1 << (bits - fraction - 2))),
        nan(Ones(bits - 1)),
        overflow(type == DType::kFp8E4M3 ? nan : nan & ~Ones(fraction)) {}

  int bits, fraction, min_exponent;
  uint64_t nan, overflow;  // Magnitudes. E4M3 has no infinity, so it overflows to NaN.
};

}  // namespace

uint64_t ElementBits(DType type, std::span<const std::byte> data, size_t index) {
  if (StorageBits(type) == 4) return std::to_integer<uint64_t>(data[index / 2]) >> (index % 2 * 4) & 0xf;
  const size_t size = StorageBits(type) / 8;
  uint64_t bits = 0;
  std::memcpy(&bits, data.data() + index * size, size);
  return bits;
}

double Decode(DType type, uint64_t bits) {
  if (type == DType::kBool) return bits != 0 ? 1 : 0;
  if (type == DType::kFp64) return std::bit_cast<double>(bits);
  if (type == DType::kFp32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (IsUnsigned(type)) return static_cast<double>(bits);
  if (!IsFloat(type)) {
    const uint32_t spare = 64 - StorageBits(type);
    return static_cast<double>(static_cast<int64_t>(bits << spare) >> spare);
  }
  const FloatFormat format(type);
  const uint64_t magnitude = bits & format.nan;
  const double sign = (bits >> (format.bits - 1) & 1) != 0 ? -1 : 1;
  if (magnitude > format.overflow || magnitude == format.nan) return std::numeric_limits<double>::quiet_NaN();
  if (magnitude == format.overflow) return sign * std::numeric_limits<double>::infinity();
  // Subnormals share the first binade's exponent, and lack its leading one.
  const int binade = std::max(static_cast<int>(magnitude >> format.fraction) - 1, 0);
  const uint64_t significand = magnitude - (static_cast<uint64_t>(binade) << format.fraction);
  return sign * std::ldexp(static_cast<double>(significand), format.min_exponent + binade - format.fraction);
}

uint64_t Encode(DType type, double number) {
  if (type == DType::kBool) return number != 0 ? 1 : 0;
  if (type == DType::kFp64) return std::bit_cast<uint64_t>(number);
  if (type == DType::kFp32 && !std::isnan(number)) return std::bit_cast<uint32_t>(static_cast<float>(number));
  if (!IsFloat(type)) return static_cast<uint64_t>(std::llrint(number)) & Ones(StorageBits(type));
  const FloatFormat format(type);
  if (std::isnan(number)) return format.nan;
  const uint64_t sign = std::signbit(number) ? format.nan + 1 : 0;
  if (std::isinf(number)) return sign | format.overflow;
  const int exponent = std::max(std::ilogb(number), format.min_exponent);
  // A significand that rounds up to the next binade carries into the exponent by itself.
  const uint64_t magnitude = (static_cast<uint64_t>(exponent - format.min_exponent) << format.fraction) +
                             std::llrint(std::ldexp(std::abs(number), format.fraction - exponent));
  return sign | std::min(magnitude, format.overflow);
}

std::vector<std::byte> Pack(DType type, std::span<const double> numbers) {
  std::vector<std::byte> data(StorageBytes(type, numbers.size()));
  const size_t size = StorageBits(type) / 8;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const uint64_t bits = Encode(type, numbers[i]);
    if (size == 0) {
      data[i / 2] |= static_cast<std::byte>(bits << (i % 2 * 4));
    } else {
      std::memcpy(data.data() + i * size, &bits, size);
    }
  }
  return data;
}

std::vector<double> Unpack(DType type, std::span<const std::byte> data, size_t count) {
  std::vector<double> numbers(count);
  for (size_t i = 0; i < count; ++i) numbers[i] = Decode(type, ElementBits(type, data, i));
  return numbers;
}

}  // namespace tosavk::tosa
