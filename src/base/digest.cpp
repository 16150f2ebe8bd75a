#include "base/digest.h"

#include <sodium.h>

#include "base/mapping.h"

namespace tosavk {
namespace {

class Poly1305 {
 public:
  Poly1305() {
    static const auto key = [] {
      // It picks the fastest code for this processor. Should it fail, the portable code gives the same.
      [[maybe_unused]] const int started = sodium_init();
      std::array<unsigned char, crypto_onetimeauth_poly1305_KEYBYTES> drawn{};
      crypto_onetimeauth_poly1305_keygen(drawn.data());
      return drawn;
    }();
    crypto_onetimeauth_poly1305_init(&state_, key.data());
  }

  void Add(std::span<const std::byte> bytes) {
    crypto_onetimeauth_poly1305_update(&state_, reinterpret_cast<const unsigned char*>(bytes.data()),
                                       bytes.size());
  }

  Digest Finish() {
    static_assert(sizeof(Digest) == crypto_onetimeauth_poly1305_BYTES);
    Digest digest;
    crypto_onetimeauth_poly1305_final(&state_, reinterpret_cast<unsigned char*>(digest.data()));
    return digest;
  }

 private:
  crypto_onetimeauth_poly1305_state state_;
};

}  // namespace

Digest DigestOf(std::string_view bytes) {
  Poly1305 digest;
  digest.Add(std::as_bytes(std::span(bytes)));
  return digest.Finish();
}

std::optional<Digest> DigestOfConstant(std::span<const std::byte> bytes) {
  Poly1305 digest;
  const Result<> read = ConstantSource(bytes).ForEachBlock([&](std::span<const std::byte> block) {
    digest.Add(block);
    return true;
  });
  return read ? std::optional(digest.Finish()) : std::nullopt;
}

}  // namespace tosavk
