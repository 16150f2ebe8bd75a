// Runs the kernels of GPUs that we lack on any device. Their subgroups and cooperative matrices are played by
// plain GLSL, through shared memory, with each element in the lane where that GPU's driver puts it.
#pragma once

#include <functional>

#include "tests/kernels/runner.h"
#include "vulkan/layouts.h"

namespace tosavk::compiler {

enum class MatrixUse : uint8_t { kLeft, kRight, kSums };

// What Mesa's passes radv_nir_lower_cooperative_matrix and brw_nir_lower_cooperative_matrix do.
struct StandIn {
  std::string name;  // Of a record in tests/compiler/devices.h.
  uint32_t operand_copies;
  std::function<vulkan::Coordinates(const MatrixShape&, MatrixUse, uint32_t lane, uint32_t element)> place;

  uint32_t Lanes() const;
  // Those of the record whose types the real device has.
  std::vector<MatrixShape> Matrices() const;
  // Plans for those, in poison mode. On matrix units, it runs only packed products and attention.
  Setup AsSetup() const;
};

const std::vector<StandIn>& StandIns();

}  // namespace tosavk::compiler
