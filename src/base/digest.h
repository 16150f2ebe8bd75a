// 128 bits that stand for some bytes, within one process.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tosavk {

using Digest = std::array<uint64_t, 2>;

// Poly1305, with a key that each process draws at random. Any two inputs of up to 4 GiB, however they were
// made, collide with a chance of at most 2^-75. That holds while the key is secret, and two digests would
// give it away: so a digest must never be stored, shown or sent.
Digest DigestOf(std::string_view bytes);

// The same of a constant, which may lie in a mapped file. None if that can no longer be read.
std::optional<Digest> DigestOfConstant(std::span<const std::byte> bytes);

}  // namespace tosavk
