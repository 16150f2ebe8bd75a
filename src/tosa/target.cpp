#include "tosa/target.h"

#include <bit>

#include "base/result.h"

namespace tosavk::tosa {
namespace {

constexpr uint32_t kMagic = 0x544f5341, kRevision = 1;
constexpr int kProfileShift = std::countr_zero(kProInt);

constexpr FeatureName kNames[] = {
    {kProInt, "PRO-INT", "INT"},
    {kProFp, "PRO-FP", "FP"},
    {kExtInt16, "EXT-INT16", "int16"},
    {kExtInt4, "EXT-INT4", "int4"},
    {kExtBf16, "EXT-BF16", "bf16"},
    {kExtFp8E4M3, "EXT-FP8E4M3", "fp8e4m3"},
    {kExtFp8E5M2, "EXT-FP8E5M2", "fp8e5m2"},
    {kExtFft, "EXT-FFT", "fft"},
    {kExtVariable, "EXT-VARIABLE", "variable"},
    {kExtControlFlow, "EXT-CONTROLFLOW", "controlflow"},
    {kExtDynamic, "EXT-DYNAMIC", "dynamic"},
    {kExtDoubleRound, "EXT-DOUBLEROUND", "doubleround"},
    {kExtInexactRound, "EXT-INEXACTROUND", "inexactround"},
};

}  // namespace

TargetWords ToWords(const Target& target) {
  return {kMagic,
          kRevision,
          1,
          0,
          0,
          target.features >> kProfileShift,
          static_cast<uint32_t>(target.level),
          target.features & kAllExtensions};
}

Result<Target> FromWords(const TargetWords& words) {
  const auto malformed = [&](size_t index, std::string_view why) {
    return Fail(ErrorCode::kIncompatible, "target word {} is {:#x}: {}", index, words[index], why);
  };
  if (words[0] != kMagic) return malformed(0, "not a TOSA target");
  if (words[1] != kRevision) return malformed(1, "an unknown layout revision");
  if (words[2] != 1) return malformed(2, "the major version must be 1");
  if (words[3] != 0) return malformed(3, "the minor version must be 0");
  if (words[4] > 0xffff) return malformed(4, "not a patch version");
  if (words[5] == 0 || words[5] > kAllProfiles >> kProfileShift) return malformed(5, "not a set of profiles");
  if (words[6] > 1) return malformed(6, "an unknown level");
  if ((words[7] & ~kAllExtensions) != 0) return malformed(7, "an unknown extension");
  for (size_t i = 8; i < words.size(); ++i) {
    if (words[i] != 0) return malformed(i, "it must be zero");
  }
  const Features features = words[5] << kProfileShift | words[7];
  if (const Features missing = ProfilesOf(features) & ~features) {
    return malformed(7, "these extensions need " + FeatureNames(missing));
  }
  return Target{features, static_cast<Level>(words[6])};
}

Features ProfilesOf(Features extensions) {
  constexpr Features kInteger = kExtInt16 | kExtInt4 | kExtDoubleRound | kExtInexactRound;
  constexpr Features kFloat = kExtBf16 | kExtFp8E4M3 | kExtFp8E5M2 | kExtFft;
  return ((extensions & kInteger) != 0 ? kProInt : 0) | ((extensions & kFloat) != 0 ? kProFp : 0);
}

std::span<const FeatureName> AllFeatures() { return kNames; }

std::string FeatureNames(Features features) {
  std::string text;
  for (const auto& [feature, name, word] : kNames) {
    if ((features & feature) != 0) text.append(text.empty() ? "" : " and ").append(name);
  }
  return text;
}

}  // namespace tosavk::tosa
