#include "vulkan/quirks.h"

#include <optional>

#include "compiler/cost/registers.h"

namespace tosavk::vulkan {
namespace {

using compiler::DeviceCaps;
using compiler::GpuFamily;

constexpr uint32_t kVendorAmd = 0x1002, kVendorApple = 0x106b, kVendorNvidia = 0x10de, kVendorArm = 0x13b5,
                   kVendorQualcomm = 0x5143, kVendorIntel = 0x8086;
constexpr uint32_t kDriverAmdProprietary = 1, kDriverNvidia = 4, kDriverSwiftShader = 10,
                   kDriverLavapipe = 13, kDriverMoltenVk = 14, kDriverNvk = 24, kDriverHoneykrisp = 26;

constexpr uint32_t MesaVersion(uint32_t major, uint32_t minor) { return major << 22 | minor << 12; }

bool IsLavapipe(const DriverIdentity& d) { return d.driver_id == kDriverLavapipe; }

// The H100 and the H200, by the high byte of the PCI ID.
bool IsHopper(const DriverIdentity& d) { return d.driver_id == kDriverNvidia && d.device_id >> 8 == 0x23; }

// The versions between 22.3 and 26.2 are untried, so they count as old.
bool IsOldLavapipe(const DriverIdentity& d) { return IsLavapipe(d) && d.driver_version < MesaVersion(26, 2); }

struct Quirk {
  const char* name;  // As in docs/portability.md.
  bool (*applies)(const DriverIdentity&);
  void (*apply)(DeviceCaps&);
};

constexpr Quirk kQuirks[] = {
    // Lavapipe 22.3 silently leaves all loops after 65535 iterations in total.
    {"lavapipe-short-loops", IsOldLavapipe, [](DeviceCaps& caps) { caps.max_shader_iterations = 65535; }},
    // On 22.3, a kernel with a memory barrier in a divergent loop silently stores nothing.
    {"lavapipe-divergent-fences", IsOldLavapipe, [](DeviceCaps& caps) { caps.divergent_fences = false; }},
    // A process that exits while LLVM compiles can abort.
    {"lavapipe-late-globals", IsLavapipe, [](DeviceCaps& caps) { caps.late_globals = true; }},
    // Their compilers take minutes over a kernel that is unrolled for a GPU.
    {"software-slow-compiler",
     [](const DriverIdentity& d) { return IsLavapipe(d) || d.driver_id == kDriverSwiftShader; },
     [](DeviceCaps& caps) { caps.small_kernels = true; }},
    // It offers cooperative matrices at 16 lanes too, where its compiler crashes on them.
    {"lavapipe-wide-matrices", IsLavapipe,
     [](DeviceCaps& caps) { caps = ApplyMask(caps, {.matrix = caps.subgroup_size > 8}); }},
    // It holds integers as floats across branches, LLVM then makes `x << 1 == 0` a comparison of floats, and
    // subnormals are flushed.
    {"lavapipe-zero-tests", IsLavapipe, [](DeviceCaps& caps) { caps.hide_zero_tests = true; }},
    // On Hopper, 580 gives max(x, y) for max(max(x, -x), y).
    {"nvidia-negated-extremes", [](const DriverIdentity& d) { return d.vendor_id == kVendorNvidia; },
     [](DeviceCaps& caps) { caps.hide_negations = true; }},
    // The costs are fitted to it.
    {"hopper-fitted-costs", IsHopper,
     [](DeviceCaps& caps) {
       caps.needs_measuring = false;
       caps.max_submit_work = uint64_t{1} << 42;
     }},
    // Up to 1.3.0, which it writes as 10300, it offers the mode and compiles with fast math all the same.
    {"moltenvk-fast-math",
     [](const DriverIdentity& d) { return d.driver_id == kDriverMoltenVk && d.driver_version <= 10300; },
     [](DeviceCaps& caps) { caps.keep_specials16 = caps.keep_specials32 = false; }},
    // It offers the mode, but its `exp` of a NaN is a number.
    {"swiftshader-exp", [](const DriverIdentity& d) { return d.driver_id == kDriverSwiftShader; },
     [](DeviceCaps& caps) { caps.keep_specials16 = caps.keep_specials32 = false; }},
    // It reports 64 lanes and runs 32, and its subgroup arithmetic is reported to be wrong.
    {"moltenvk-amd-subgroups",
     [](const DriverIdentity& d) { return d.driver_id == kDriverMoltenVk && d.vendor_id == kVendorAmd; },
     [](DeviceCaps& caps) { caps = ApplyMask(caps, {.subgroups = true}); }},
    // Packed dot products are reported to be wrong in some kernels, which one known answer can miss.
    {"amd-proprietary-int8-dot", [](const DriverIdentity& d) { return d.driver_id == kDriverAmdProprietary; },
     [](DeviceCaps& caps) { caps.int8_dot = false; }},
};

std::optional<GpuFamily> FamilyOf(const DriverIdentity& d, const DeviceCaps& caps) {
  using enum GpuFamily;
  if (d.driver_id == kDriverNvk) return kNvk;
  if (d.driver_id == kDriverHoneykrisp) return kApple;
  switch (d.vendor_id) {
    case kVendorAmd: return caps.subgroup_size == 32 ? kRdna : kGcn;
    case kVendorApple: return kApple;
    case kVendorArm: return kMali;
    case kVendorIntel: return kIntel;
    case kVendorQualcomm: return kAdreno;
    default: return std::nullopt;
  }
}

}  // namespace

// An Intel subgroup has the same registers at any size, so each doubling halves those of an invocation.
uint32_t PreferredSubgroupSize(const DriverIdentity& driver, uint32_t least) {
  return driver.vendor_id == kVendorIntel ? least : 32;
}

// MoltenVK names 4 to 32, and lets no stage require one. An Apple GPU's are always 32 wide.
bool HasFixedSubgroupSize(const DriverIdentity& driver) { return driver.vendor_id == kVendorApple; }

void ApplyQuirks(const DriverIdentity& driver, DeviceCaps& caps) {
  if (const std::optional<GpuFamily> family = FamilyOf(driver, caps)) ApplyRegisterBudget(*family, caps);
  for (const Quirk& quirk : kQuirks) {
    if (quirk.applies(driver)) quirk.apply(caps);
  }
}

}  // namespace tosavk::vulkan
