// Targets as people write them: "TOSA-1.0+INT+FP+bf16".
#include <algorithm>

#include "base/guard.h"
#include "base/result.h"
#include "base/text.h"
#include "tosa/target.h"
#include "tosavk/model.h"

namespace tosavk {
namespace {

constexpr std::string_view kVersion = "TOSA-1.0", kLevel8K = "8k";

bool Same(std::string_view a, std::string_view b) { return Lower(a) == Lower(b); }

Result<TargetWords> Parse(std::string_view text) {
  size_t end = text.find('+');
  if (!Same(text.substr(0, end), kVersion)) {
    return Fail(ErrorCode::kInvalidArgument, "the target {} does not start with {}", Quote(text), kVersion);
  }
  tosa::Target target{.features = 0};
  while (end != text.npos) {
    const size_t start = end + 1;
    end = text.find('+', start);
    const std::string_view name = text.substr(start, end - start);
    const auto features = tosa::AllFeatures();
    const auto word =
        std::ranges::find_if(features, [&](const auto& known) { return Same(known.in_target, name); });
    if (word != features.end()) {
      target.features |= word->feature;
    } else if (Same(name, kLevel8K)) {
      target.level = tosa::Level::k8K;
    } else {
      return Fail(ErrorCode::kInvalidArgument, "{} in the target is not a profile, an extension or a level",
                  Quote(name));
    }
  }
  const TargetWords words = tosa::ToWords(target);
  if (const auto valid = tosa::FromWords(words); !valid) {
    return Fail(ErrorCode::kInvalidArgument, "{}: {}", Quote(text), valid.error().message);
  }
  return words;
}

}  // namespace

Result<TargetWords> ParseTarget(std::string_view text) {
  return Guard([&] { return Parse(text); });
}

Result<std::string> FormatTarget(const TargetWords& words) {
  return Guard([&]() -> Result<std::string> {
    const tosa::Target target = TRY(tosa::FromWords(words));
    std::string text(kVersion);
    for (const tosa::FeatureName& word : tosa::AllFeatures()) {
      if (target.features & word.feature) text.append("+").append(word.in_target);
    }
    if (target.level == tosa::Level::k8K) text.append("+").append(kLevel8K);
    return text;
  });
}

}  // namespace tosavk
