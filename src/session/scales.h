// The INT8 scales that tosavk.export keeps beside a model.
#pragma once

#include <span>
#include <string>

#include "tosavk/port.h"

namespace tosavk {

// Gives the ports their scales. `model` is the TOSA file that the text must have been written for.
Result<> ReadScales(std::string text, std::span<const std::byte> model, std::span<Port> inputs,
                    std::span<Port> outputs);

std::string FormatScales(std::span<const std::byte> model, std::span<const Port> inputs,
                         std::span<const Port> outputs);

}  // namespace tosavk
