// From the inputs that a caller gives to those that a program takes.
#pragma once

#include "tosavk/session.h"

namespace tosavk {

// In graph order, each of a type and shape that its port takes.
Result<std::vector<const Input*>> Arrange(std::span<const Port> ports, std::span<const Input> given);

// As the caller sees them.
DType TypeOf(const Input& input);
std::vector<int64_t> ShapeOf(const Input& input);
std::vector<std::vector<int64_t>> ShapesOf(std::span<const Input* const> inputs);

bool HasType(const Tensor& tensor, const TensorType& type);

// As `ToDevice`, for an input that `Arrange` has given to this fixed port.
Result<std::span<const std::byte>> DeviceBytes(const Port& port, const Input& input, const std::string& what,
                                               std::vector<std::byte>& scratch);

}  // namespace tosavk
