// From the tensors that a program has written to a caller's arrays.
#pragma once

#include "tosavk/session.h"

namespace tosavk {

// As the arguments of ReadTensor.
struct TensorRead {
  const Tensor& tensor;
  const Port& port;
  DType type;
  std::span<std::byte> out;
};

// As ReadTensor for each, but with one trip to the device where they are small.
Result<> ReadTensors(const Device& device, std::span<const TensorRead> reads);

// With room for the values of a fixed port.
HostTensor ResultFor(const Port& port, bool dequantize);

}  // namespace tosavk
