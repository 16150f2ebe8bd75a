// Single elements of any type, on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tosavk/dtype.h"

namespace tosavk::tosa {

// The bits of one element of a dense tensor, zero-extended.
uint64_t ElementBits(DType type, std::span<const std::byte> data, size_t index);

// Exact for every type but those of 64-bit integers.
double Decode(DType type, uint64_t bits);

// Floats round to nearest even and overflow to infinity, or to NaN if they have none. Integers wrap.
uint64_t Encode(DType type, double number);

std::vector<std::byte> Pack(DType type, std::span<const double> numbers);
std::vector<double> Unpack(DType type, std::span<const std::byte> data, size_t count);

}  // namespace tosavk::tosa
