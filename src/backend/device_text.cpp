#include "backend/device_text.h"

#include "base/result.h"
#include "compiler/cost/profile.h"
#include "vulkan/runtime.h"

namespace tosavk::backend {
namespace {

constexpr int kMeasurements = 3;

// Lanes times runs, for the lines and along them. A `t` says that neighbouring lanes hold different lines.
std::string LayoutText(const compiler::MatrixLayout& l) {
  return Format("{}x{},{}x{}{}", l.lines.lanes, l.lines.run, l.along.lanes, l.along.run, l.across ? "t" : "");
}

std::string CapsText(const compiler::DeviceCaps& c) {
  std::string text = Format(
      "workgroup    {} invocations, {} bytes of shared memory, subgroups of {}\n"
      "buffers      {} of {} bytes, allocations of {} bytes\n"
      "units        {}, with {} registers, and {} for an invocation\n"
      "floats       round to even: fp16 {}, fp32 {}; keep NaN: fp16 {}, fp32 {}\n"
      "packed dots  {}\n"
      "submission   {} operations or {} dispatches, and a byte counts as {}\n",
      c.max_invocations, c.max_shared_bytes, c.subgroup_size, c.max_storage_buffers, c.max_storage_range,
      c.max_allocation_bytes, c.compute_units, c.unit_registers, c.max_registers, c.round_to_even16,
      c.round_to_even32, c.keep_specials16, c.keep_specials32, c.int8_dot, c.max_submit_work,
      c.max_submit_dispatches, c.work_per_byte);
  const compiler::CostProfile &costs = *c.costs, &fitted = compiler::kHopperCosts;
  text += &costs == &fitted ? "costs        as fitted\n"
                            : Format("costs        scaled: memory {:g}, matrices {:g}, dispatch {:g}\n",
                                     costs.memory_byte_rate / fitted.memory_byte_rate,
                                     costs.matrix_byte_rate / fitted.matrix_byte_rate,
                                     costs.dispatch_latency / fitted.dispatch_latency);
  for (const compiler::MatrixShape& s : c.matrices) {
    text += Format("matrix       {} {}x{}x{}, layout {}\n", Name(s.operand), s.m, s.n, s.k,
                   s.lanes.IsKnown() ? Format("A {} B {} C {}", LayoutText(s.lanes.left),
                                              LayoutText(s.lanes.right), LayoutText(s.lanes.sums))
                                     : "unknown");
  }
  return text;
}

}  // namespace

Result<std::string> DeviceText(const BackendOptions& options) {
  const compiler::FeatureMask mask = TRY(compiler::ParseFeatureMask(options.without));
  std::string text = CapsText(TRY(vulkan::OpenDevice(options, mask))->Caps());
  for (int i = 0; i < kMeasurements; ++i) {
    const vulkan::Clock::time_point start = vulkan::Clock::now();
    const compiler::DeviceRates r = TRY(vulkan::MeasureDevice(options, mask));
    text += Format(
        "measured     {:.1f} GB/s, {:.1f} GFLOP/s, {:.1f} on matrices, {:.2f} us a dispatch; in {:.2f} s\n",
        r.bytes / 1e9, 2 * r.multiply_adds / 1e9, 2 * r.matrix_multiply_adds / 1e9, 1e6 / r.dispatches,
        std::chrono::duration<double>(vulkan::Clock::now() - start).count());
  }
  return text;
}

}  // namespace tosavk::backend
