#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tosa/builder.h"
#include "tosa/reader.h"
#include "tosa/verifier.h"
#include "tosa/writer.h"

namespace tosavk::tosa {

using enum DType;
using Values = Builder::Values;

// "Code: message", a line each.
inline std::string Lines(const std::vector<Error>& errors) {
  std::string text;
  for (const Error& error : errors)
    text.append(Name(error.code)).append(": ").append(error.message).append("\n");
  return text;
}

inline Result<Graph> ReadBytes(std::vector<std::byte> bytes, const ProgramLimits& limits = {}) {
  return Read(Share(std::move(bytes)), limits);
}

// Every reason why the file would not load.
inline std::string Refusals(std::vector<std::byte> bytes, const ProgramLimits& limits = {}) {
  const Result<Graph> graph = ReadBytes(std::move(bytes), limits);
  return Lines(graph ? Verify(*graph, {}) : std::vector{graph.error()});
}

inline testing::AssertionResult Has(const std::string& text, std::string_view part) {
  if (text.contains(part)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "expected \"" << part << "\" in: " << text;
}

// Uses every kind of attribute, and of nesting.
inline Graph Sampler() {
  Builder b;
  const ValueId image = b.Input(kInt16, {1, 5, 5, 2}, "image"), flag = b.Input(kBool, {}, "flag");
  const uint32_t state = b.AddVariable("state", kFp16, {3}, {1, 2, 3});
  const ValueId sums =
      b(Op::kConv2d, {image, b.Random(kInt8, {3, 3, 3, 2}, -9, 9), b.Constant(kInt48, {3}, {-1, 0x1p46, 5})},
        {.stride = {2, 2}, .pad = {1, 1, 1, 1}, .local_bound = true});
  const ValueId small = b.Clamp(b.Rescale(sums, kInt8, {0.5, 0.25, 0.125}, 0, -3), -100, 7);
  const ValueId large = b(Op::kResize, {small, b.Sizes({2, 1, 2, 1}), b.Sizes({0, 0}), b.Sizes({0, 0})},
                          {.resize_mode = ResizeMode::kBilinear});
  const ValueId old = b.ReadVariable(state);
  const Values loop = b.While(
      {old}, [&](const Values&) { return Values{flag}; },
      [&](const Values& outer) {
        return b.If(
            flag, outer,
            [&](const Values& x) {
              return Values{b(Op::kMaximum, {x[0], old}, {.nan_mode = NanMode::kIgnore})};
            },
            [&](const Values& x) { return x; });
      });
  b.WriteVariable(state, loop[0]);
  return b.Finish({b.Transpose(large, {0, 3, 1, 2}), b.Reshape(b(Op::kReduceSum, {old}), {})});
}

}  // namespace tosavk::tosa
