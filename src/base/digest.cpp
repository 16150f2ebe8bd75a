#include "base/digest.h"

#include <cstring>
#include <random>

namespace tosavk {
namespace {

__extension__ using Wide = unsigned __int128;

// Both halves of the product, so that each bit depends on all those of the factors.
uint64_t Mix(uint64_t a, uint64_t b) {
  const Wide product = Wide{a} * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

}  // namespace

Digest DigestOf(std::span<const std::byte> bytes) {
  static const std::array<uint64_t, 4> keys = [] {
    std::random_device source;
    std::array<uint64_t, 4> drawn{};
    for (uint64_t& key : drawn) key = uint64_t{source()} << 32 | source();
    return drawn;
  }();
  // Two chains with keys of their own, each of which takes in every word.
  uint64_t first = keys[0], second = keys[1];
  const auto take = [&, left = keys[2], right = keys[3]](const Digest& words) {
    first = Mix(words[0] ^ left, words[1] ^ first);
    second = Mix(words[1] ^ right, words[0] ^ second);
  };
  const size_t whole = bytes.size() / sizeof(Digest) * sizeof(Digest);
  for (size_t done = 0; done < whole; done += sizeof(Digest)) {
    Digest words;
    std::memcpy(words.data(), bytes.data() + done, sizeof words);
    take(words);
  }
  Digest rest{};
  if (whole < bytes.size()) std::memcpy(rest.data(), bytes.data() + whole, bytes.size() - whole);
  take(rest);
  take({bytes.size(), bytes.size()});
  return {first, second};
}

}  // namespace tosavk
