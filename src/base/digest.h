// 128 bits that stand for some bytes, within one process.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tosavk {

using Digest = std::array<uint64_t, 2>;

// Keyed at random in each process, so that nobody can prepare two files that collide.
Digest DigestOf(std::span<const std::byte> bytes);

}  // namespace tosavk
