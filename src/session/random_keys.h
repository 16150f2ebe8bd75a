// A key for each run of a session, for its random operators.
#pragma once

#include <atomic>
#include <optional>
#include <random>

#include "tosa/random_key.h"

namespace tosavk {

// Any thread may use it.
class RandomKeys {
 public:
  explicit RandomKeys(std::optional<uint64_t> seed) : seed_(seed ? *seed : FreshSeed()) {}

  tosa::RandomKey Next() {
    const uint64_t run = runs_++;
    return {static_cast<uint32_t>(seed_), static_cast<uint32_t>(seed_ >> 32), static_cast<uint32_t>(run),
            static_cast<uint32_t>(run >> 32)};
  }

 private:
  static uint64_t FreshSeed() {
    std::random_device entropy;
    return std::uniform_int_distribution<uint64_t>()(entropy);
  }

  const uint64_t seed_;
  std::atomic<uint64_t> runs_ = 0;
};

}  // namespace tosavk
