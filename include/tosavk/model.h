// What can be learned from a .tosa file with no device. The file may be hostile.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tosavk/accelerator.h"
#include "tosavk/dtype.h"
#include "tosavk/limits.h"

namespace tosavk {

struct TensorInfo {
  std::string name;  // The model's own bytes: escape them before showing them.
  DType dtype = DType::kUnknown;
  std::vector<int64_t> shape;
  uint64_t bytes = 0;  // Dense and row-major: the length of its binding.
};

struct OperatorCount {
  std::string name;  // As in the specification: "CONV2D".
  uint64_t count = 0;
};

struct ModelInfo {
  std::vector<TensorInfo> inputs, outputs;  // In slot order.
  std::vector<TensorInfo> variables;        // State that lasts across runs.
  std::vector<OperatorCount> operators;     // Over all blocks, by name, without constants.
  uint64_t constant_bytes = 0;              // Of the constants as the file has them.
  TargetWords target{};                     // The least target under which the graph is valid.
};

// Reads "TOSA-1.0", then "+INT" or "+FP" or both, then any of "+int16", "+int4", "+bf16", "+fp8e4m3",
// "+fp8e5m2", "+fft", "+variable", "+controlflow", "+dynamic", "+doubleround", "+inexactround" and the
// level "+8k", in any order and letter case. Anything else gives kInvalidArgument.
Result<TargetWords> ParseTarget(std::string_view text);

// The form that ParseTarget reads, such as "TOSA-1.0+INT+FP+bf16". Malformed words give kIncompatible.
Result<std::string> FormatTarget(const TargetWords& target);

// The least target for the file. Fails only if the file cannot be read as a graph.
Result<TargetWords> InferTarget(const ByteSource& file, const ProgramLimits& limits = {});

// Reads and verifies the file under `target`, or under the inferred one. Fails as LoadProgram would.
Result<ModelInfo> DescribeModel(const ByteSource& file, const std::optional<TargetWords>& target = {},
                                const ProgramLimits& limits = {});

// Every reason why no device would load the file, those that make it invalid first.
std::vector<Error> CheckModel(const ByteSource& file, const std::optional<TargetWords>& target = {},
                              const ProgramLimits& limits = {});

}  // namespace tosavk
