#include "compiler/cost/registers.h"

namespace tosavk::compiler {
namespace {

struct Budget {
  // As cost/layout/ counts them, which is fewer than these compilers take.
  uint32_t invocation_registers, unit_registers;
  uint32_t operand_loads = UINT32_MAX;
};

// Mesa's compilers for AMD and Intel spill where a window is fused into a product's loads, and the smallest
// has nine.
constexpr uint32_t kBelowWindow = 8;

// In the order of GpuFamily. The first six are fitted so that Mesa's compilers do not spill (tests/drivers),
// and the last follows from the size of its register file.
constexpr Budget kBudgets[] = {
    {112, 49152, kBelowWindow},  // Radeon RX 580
    {168, 49152, kBelowWindow},  // Radeon RX 7900 XTX
    {96, 24576},                 // Adreno 740, as the eight compute units that the adapter assumes
    {80, 28672},                 // M1
    {200, 49152},                // GeForce RTX 3060
    {74, 75776, kBelowWindow},   // Arc A770, at its narrowest subgroups
    {64, 32768},                 // Mali-G710
};

}  // namespace

void ApplyRegisterBudget(GpuFamily family, DeviceCaps& caps) {
  const Budget& budget = kBudgets[static_cast<size_t>(family)];
  caps.max_registers = budget.invocation_registers;
  caps.unit_registers = budget.unit_registers;
  caps.max_operand_loads = budget.operand_loads;
}

}  // namespace tosavk::compiler
