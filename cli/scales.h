// The INT8 scales that tosavk.export keeps beside a model.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/failure.h"
#include "tosavk/session.h"

namespace tosavk::cli {

// A code q stands for scale * (q - zero_point).
struct Quantization {
  double scale = 1;
  int zero_point = 0;
};

// Each list follows the model's inputs or outputs.
struct Scales {
  std::vector<std::optional<Quantization>> inputs, outputs;
};

// No tensor has one if there is no file beside the model.
Outcome<Scales> ReadScales(const std::string& model_path, const ByteSource& model, const ModelInfo& info);

// Values past the ends of INT8 saturate. A NaN is refused.
Outcome<HostTensor> Quantize(std::span<const double> values, const TensorInfo& input,
                             const Quantization& quantization);

// Gives FP32.
HostTensor Dequantize(const HostTensor& codes, const Quantization& quantization);

}  // namespace tosavk::cli
