// Targets as people write them: "TOSA-1.0+INT+FP+bf16".
#include <algorithm>
#include <cctype>

#include "backend/guard.h"
#include "base/result.h"
#include "tosa/target.h"
#include "tosavk/model.h"

namespace tosavk {
namespace {

constexpr std::string_view kVersion = "TOSA-1.0", kLevel8K = "8k";

struct Word {
  std::string_view name;
  tosa::Features feature;
};

constexpr Word kWords[] = {
    {"INT", tosa::kProInt},
    {"FP", tosa::kProFp},
    {"int16", tosa::kExtInt16},
    {"int4", tosa::kExtInt4},
    {"bf16", tosa::kExtBf16},
    {"fp8e4m3", tosa::kExtFp8E4M3},
    {"fp8e5m2", tosa::kExtFp8E5M2},
    {"fft", tosa::kExtFft},
    {"variable", tosa::kExtVariable},
    {"controlflow", tosa::kExtControlFlow},
    {"dynamic", tosa::kExtDynamic},
    {"doubleround", tosa::kExtDoubleRound},
    {"inexactround", tosa::kExtInexactRound},
};

bool Same(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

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
    const Word* word =
        std::ranges::find_if(kWords, [&](const Word& known) { return Same(known.name, name); });
    if (word != std::end(kWords)) {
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
  return backend::Guard([&] { return Parse(text); });
}

Result<std::string> FormatTarget(const TargetWords& words) {
  return backend::Guard([&]() -> Result<std::string> {
    const tosa::Target target = TRY(tosa::FromWords(words));
    std::string text(kVersion);
    for (const Word& word : kWords) {
      if (target.features & word.feature) text.append("+").append(word.name);
    }
    if (target.level == tosa::Level::k8K) text.append("+").append(kLevel8K);
    return text;
  });
}

}  // namespace tosavk
