// What a graph may use: profiles, extensions and a level.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tosavk/error.h"

namespace tosavk::tosa {

// A set of profiles and extensions. The extensions have the bits that they have in the target words.
using Features = uint32_t;
inline constexpr Features kExtInt16 = 0x1, kExtInt4 = 0x2, kExtBf16 = 0x4, kExtFp8E4M3 = 0x8,
                          kExtFp8E5M2 = 0x10, kExtFft = 0x20, kExtVariable = 0x40, kExtControlFlow = 0x80,
                          kExtDynamic = 0x100, kExtDoubleRound = 0x200, kExtInexactRound = 0x400;
inline constexpr Features kProInt = 0x10000, kProFp = 0x20000;
inline constexpr Features kAllExtensions = 0x7ff, kAllProfiles = kProInt | kProFp;

enum class Level : uint8_t { kNone = 0, k8K = 1 };

struct Target {
  Features features = kAllProfiles | kAllExtensions;
  Level level = Level::kNone;

  bool operator==(const Target&) const = default;
};

using TargetWords = std::array<uint32_t, 12>;

TargetWords ToWords(const Target& target);

// Malformed words give kIncompatible.
Result<Target> FromWords(const TargetWords& words);

// The profiles without which these extensions cannot be declared.
Features ProfilesOf(Features extensions);

struct FeatureName {
  Features feature;
  std::string_view in_specification, in_target;  // "EXT-BF16" and "bf16".
};
std::span<const FeatureName> AllFeatures();

// "PRO-INT and EXT-VARIABLE", in the specification's spelling.
std::string FeatureNames(Features features);

struct Graph;

// The least target under which the graph is valid. If there is none, `Verify` under the result gives
// only the reasons that no target could mend. With symbolic sizes, the level suits their whole class.
Target InferTarget(const Graph& graph);

}  // namespace tosavk::tosa
