// The INT8 scales that tosavk.export keeps beside a model.
#pragma once

#include <span>
#include <string>

#include "tosavk/port.h"

namespace tosavk {

inline constexpr const char* kScalesSuffix = ".scales.json";

// Gives the ports their scales. `model_crc32` is of the TOSA file that the text must have been written for.
Result<> ReadScales(std::string text, uint32_t model_crc32, std::span<Port> inputs, std::span<Port> outputs);

// The same from an entry for each port.
Result<> SetScales(std::span<const std::optional<Quantization>> scales, std::span<Port> ports);

std::string FormatScales(uint32_t model_crc32, std::span<const Port> inputs, std::span<const Port> outputs);

}  // namespace tosavk
