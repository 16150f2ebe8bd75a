// Capability records of devices. Only the first has been run.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/cost/rates.h"
#include "compiler/cost/registers.h"

namespace tosavk::zoo {

struct DeviceRecord {
  std::string name;
  compiler::DeviceCaps caps;
};

struct Modern {
  uint32_t shared_kib, lanes, units;
  std::optional<compiler::GpuFamily> family;
  std::vector<compiler::MatrixShape> matrices;

  compiler::DeviceCaps Caps() const {
    compiler::DeviceCaps caps{.max_invocations = 1024,
                              .max_shared_bytes = shared_kib << 10,
                              .max_storage_buffers = 31,
                              .max_storage_range = 1U << 31,
                              .max_allocation_bytes = 1U << 31,
                              .addresses = true,
                              .int64 = true,
                              .storage8 = true,
                              .storage16 = true,
                              .int8 = true,
                              .float16 = true,
                              .int8_dot = true,
                              .round_to_even16 = true,
                              .round_to_even32 = true,
                              .keep_specials16 = true,
                              .keep_specials32 = true,
                              .subgroup_size = lanes,
                              .matrices = matrices,
                              .compute_units = units,
                              .max_submit_work = uint64_t{1} << 42,
                              .max_shader_iterations = UINT32_MAX};
    if (family) ApplyRegisterBudget(*family, caps);
    return caps;
  }
};

// NVIDIA's is what the probe finds on an H100, and tests/kernels/stand_in.cpp holds the
// others to Mesa's source.
inline compiler::MatrixShape NvidiaMatrix(DType type, uint32_t m, uint32_t n, uint32_t k) {
  const compiler::MatrixLayout operand{{8, 1}, {4, 32 / StorageBits(type)}};
  return {type, m, n, k, {operand, operand, {{8, 1}, {4, 2}}}};
}

inline compiler::MatrixShape Rdna3Matrix(DType type) {
  constexpr compiler::MatrixLayout kOperand{{16, 1}, {1, 1}};
  return {type, 16, 16, 16, {kOperand, kOperand, {{2, 1}, {16, 1}}}};
}

inline compiler::MatrixShape Rdna4Matrix(DType type) {
  constexpr compiler::MatrixLayout kOperand{{16, 1}, {2, 8}, /*across=*/true};
  return {type, 16, 16, 16, {kOperand, kOperand, {{2, 8}, {16, 1}}}};
}

// A matrix has a column for each lane.
inline compiler::DeviceCaps Intel(uint32_t lanes, uint32_t units, bool has_matrices) {
  Modern gpu{48, lanes, units, compiler::GpuFamily::kIntel};
  for (const DType type : {DType::kFp16, DType::kBf16, DType::kInt8}) {
    const uint32_t word = 32 / StorageBits(type);
    const compiler::LaneOrder order{{{lanes / 8, 1}, {8, word}}, {{lanes, 1}, {1, 1}}, {{1, 1}, {lanes, 1}}};
    if (has_matrices) gpu.matrices.push_back({type, 8, lanes, 8 * word, order});
  }
  return gpu.Caps();
}

// What measuring would give, going by the published figures of one such GPU.
inline compiler::DeviceRates RatesOf(const std::string& name) {
  constexpr compiler::DeviceRates kAdreno740 = {67e9, 1.04e12, 0, 1e5}, kM1 = {68e9, 1.3e12, 0, 1e5};
  const std::map<std::string, compiler::DeviceRates> rates = {
      {"polaris", {256e9, 3.1e12, 0, 3e5}},         // Radeon RX 580
      {"rdna3", {960e9, 15e12, 61e12, 3e5}},        // Radeon RX 7900 XTX
      {"rdna4", {640e9, 12e12, 97e12, 3e5}},        // Radeon RX 9070 XT
      {"nvk", {26e9, 0.46e12, 0.91e12, 3e5}},       // Two units of a GeForce RTX 3060
      {"tiger-lake", {68e9, 1.0e12, 0, 1e5}},       // Iris Xe, with 96 EUs
      {"meteor-lake", {120e9, 2.3e12, 0, 1e5}},     // Core Ultra 7 155H
      {"lunar-lake", {136e9, 2.0e12, 16e12, 1e5}},  // Arc 140V
      {"arc", {560e9, 8.6e12, 69e12, 3e5}},         // Arc A770
      {"battlemage", {456e9, 6.8e12, 58e12, 3e5}},  // Arc B580
      {"mali", {51e9, 0.54e12, 0, 1e5}},            // Mali-G710
      {"adreno", kAdreno740},
      {"qualcomm", kAdreno740},
      {"m1", kM1},
      {"moltenvk", kM1}};
  return rates.at(name);
}

inline compiler::DeviceCaps WithRates(compiler::DeviceCaps caps, const compiler::DeviceRates& rates) {
  ApplyLimits(rates, caps);
  ApplyCosts(rates, caps);
  return caps;
}

inline DeviceRecord Measured(const std::string& name, const compiler::DeviceCaps& caps) {
  return {name, WithRates(caps, RatesOf(name))};
}

// tests/drivers holds these to what the adapter makes of Mesa's own reports, but for the sizes of buffers
// and the layouts.
inline std::vector<DeviceRecord> MesaDevices() {
  using enum compiler::GpuFamily;
  constexpr DType kHalf = DType::kFp16, kByte = DType::kInt8;
  compiler::DeviceCaps polaris = Modern{64, 64, 36, kGcn}.Caps(), adreno = Modern{32, 128, 8, kAdreno}.Caps(),
                       m1 = Modern{32, 32, 8, kApple}.Caps();
  polaris.float16 = polaris.round_to_even16 = polaris.keep_specials16 = false;
  polaris.int8_dot = adreno.int8_dot = m1.int8_dot = false;
  compiler::DeviceCaps nvk = Modern{
      48,
      32,
      2,
      kNvk,
      {NvidiaMatrix(kHalf, 16, 16, 16), NvidiaMatrix(kHalf, 16, 8, 16), NvidiaMatrix(kHalf, 16, 8, 8),
       NvidiaMatrix(kByte, 16, 16, 32), NvidiaMatrix(kByte, 16, 8, 32), NvidiaMatrix(kByte, 16, 8, 16),
       NvidiaMatrix(kByte, 8, 8,
                    16)}}.Caps();
  nvk.hide_negations = true;
  compiler::DeviceCaps tiger_lake = Intel(8, 8, /*has_matrices=*/false);
  tiger_lake.max_invocations = 512;
  return {
      Measured("polaris", polaris),
      Measured("rdna3", Modern{64, 32, 96, kRdna, {Rdna3Matrix(kByte), Rdna3Matrix(kHalf)}}.Caps()),
      Measured("rdna4",
               Modern{64, 32, 64, kRdna, {Rdna4Matrix(kByte), Rdna4Matrix(kHalf), Rdna4Matrix(DType::kBf16)}}
                   .Caps()),
      Measured("adreno", adreno),
      Measured("m1", m1),
      Measured("nvk", nvk),
      Measured("tiger-lake", tiger_lake),
      Measured("arc", Intel(8, 32, /*has_matrices=*/true)),
      Measured("meteor-lake", Intel(8, 8, /*has_matrices=*/false)),
      Measured("lunar-lake", Intel(16, 8, /*has_matrices=*/true)),
      Measured("battlemage", Intel(16, 32, /*has_matrices=*/true))};
}

// Those, and others that are modelled on what their drivers report.
inline std::vector<DeviceRecord> Devices() {
  using enum compiler::GpuFamily;
  constexpr DType kHalf = DType::kFp16, kByte = DType::kInt8;
  compiler::DeviceCaps mali = Modern{32, 16, 10, kMali}.Caps(), qualcomm = Modern{32, 128, 8, kAdreno}.Caps(),
                       moltenvk = Modern{32, 32, 8, kApple}.Caps();
  mali.max_invocations = 512;
  qualcomm.addresses = qualcomm.storage8 = qualcomm.int8_dot = qualcomm.round_to_even16 = false;
  qualcomm.max_storage_range = 128U << 20;
  moltenvk.int8_dot = moltenvk.keep_specials16 = moltenvk.keep_specials32 = false;
  std::vector<DeviceRecord> devices = {
      {"hopper", Modern{48,
                        32,
                        132,
                        {},
                        {NvidiaMatrix(kHalf, 16, 16, 16), NvidiaMatrix(kHalf, 16, 8, 16),
                         NvidiaMatrix(DType::kBf16, 16, 16, 16), NvidiaMatrix(kByte, 16, 16, 32)}}
                     .Caps()},
      Measured("mali", mali),
      Measured("qualcomm", qualcomm),
      Measured("moltenvk", moltenvk),
      {"floor", {}}};
  for (const DeviceRecord& device : MesaDevices()) devices.push_back(device);
  return devices;
}

}  // namespace tosavk::zoo
