#include "compiler/cost/other_gpus.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/cost/profile.h"

namespace tosavk::compiler {
namespace {

struct Gpu {
  // As cost/layout.h counts them, which is fewer than these compilers take.
  uint32_t invocation_registers, unit_registers;
  double units, megahertz, gigabytes_per_second;
  double plain_products, matrix_products;  // Multiply-adds of a unit in a cycle: in FP32, and of FP16.
  double most_operand_loads = INFINITY;
};

// AMD's compiler in Mesa spills where a window is fused into a product's loads, and the smallest has nine.
constexpr double kLoadsOfAco = 8;

// Its matrix rate is that of the instructions that Vulkan reaches.
constexpr Gpu kH100 = {255, 65536, 132, 1755, 3350, 128, 1024};

// In the order of GpuFamily. The first five budgets are fitted so that Mesa's compilers do not spill
// (tests/drivers), and the others follow from the sizes of register files.
constexpr std::array kGpus = {
    Gpu{112, 49152, 36, 1340, 256, 64, 64, kLoadsOfAco},   // Radeon RX 580
    Gpu{176, 49152, 96, 2500, 960, 64, 256, kLoadsOfAco},  // Radeon RX 7900 XTX
    Gpu{96, 24576, 8, 680, 67, 192, 192},      // Adreno 740, as the eight units that the adapter assumes
    Gpu{80, 28672, 8, 1278, 68, 128, 128},     // M1
    Gpu{200, 49152, 28, 1780, 360, 128, 256},  // GeForce RTX 3060
    Gpu{96, 32768, 32, 2100, 560, 128, 2048},  // Arc A770
    Gpu{64, 32768, 10, 850, 51, 64, 64},       // Mali-G710
};

CostProfile CostsOf(const Gpu& gpu) {
  CostProfile p = kHopperCosts;
  p.most_operand_loads = gpu.most_operand_loads;
  const auto scale = [](double factor, auto&... constants) { ((constants *= factor), ...); };
  const auto bytes_per_cycle = [](const Gpu& g) { return g.gigabytes_per_second / g.units / g.megahertz; };
  // These stay the same in microseconds.
  scale(gpu.megahertz / kH100.megahertz, p.cycles_per_microsecond, p.dispatch_latency, p.split_latency,
        p.matrix_attention.split_latency, p.plain_attention.split_latency);
  scale(bytes_per_cycle(gpu) / bytes_per_cycle(kH100), p.memory_byte_rate, p.packed.cold_byte_rate,
        p.packed_bytes.cold_byte_rate);
  scale(gpu.plain_products / kH100.plain_products, p.instruction_rate, p.product_rate);
  scale(gpu.matrix_products / kH100.matrix_products, p.matrix_byte_rate, p.packed.queue_byte_rate,
        p.packed_bytes.queue_byte_rate);
  return p;
}

}  // namespace

void ApplyFamily(GpuFamily family, DeviceCaps& caps) {
  static const auto profiles = [] {
    std::array<CostProfile, kGpus.size()> all{};
    std::ranges::transform(kGpus, all.begin(), CostsOf);
    return all;
  }();
  const auto index = static_cast<size_t>(family);
  caps.max_registers = kGpus[index].invocation_registers;
  caps.unit_registers = kGpus[index].unit_registers;
  caps.costs = &profiles[index];
}

}  // namespace tosavk::compiler
