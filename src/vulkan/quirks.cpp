#include "vulkan/quirks.h"

namespace tosavk::vulkan {
namespace {

using compiler::DeviceCaps;

constexpr uint32_t kVendorAmd = 0x1002, kVendorNvidia = 0x10de, kVendorMesa = 0x10005;
constexpr uint32_t kDriverAmdProprietary = 1, kDriverLavapipe = 13, kDriverMoltenVk = 14;

struct Quirk {
  const char* name;  // As in docs/portability.md.
  bool (*applies)(const DriverIdentity&);
  void (*apply)(DeviceCaps&);
};

constexpr Quirk kQuirks[] = {
    // The lane orders that we have seen. Each is proved by a known answer before it is used.
    {"nvidia-lane-order", [](const DriverIdentity& d) { return d.vendor_id == kVendorNvidia; },
     [](DeviceCaps& caps) {
       if (caps.subgroup_size != 32) return;
       for (auto& shape : caps.matrices) shape.lanes = {4, 32 / StorageBits(shape.operand), 2};
     }},
    {"lavapipe-lane-order", [](const DriverIdentity& d) { return d.driver_id == kDriverLavapipe; },
     [](DeviceCaps& caps) {
       if (caps.subgroup_size != 8) return;
       for (auto& shape : caps.matrices) shape.lanes = {8, 1, 1};
     }},
    // Lavapipe 22.3 silently leaves all loops after 65535 turns in total, and 26.2 does not. The
    // versions between are untried, so they count as old.
    {"lavapipe-short-loops",
     [](const DriverIdentity& d) {
       return d.vendor_id == kVendorMesa && d.driver_version < (26 << 22 | 2 << 12);
     },
     [](DeviceCaps& caps) { caps.max_loop_turns = 65535; }},
    // Its compiler takes minutes over a kernel that is unrolled for a GPU.
    {"lavapipe-slow-compiler", [](const DriverIdentity& d) { return d.vendor_id == kVendorMesa; },
     [](DeviceCaps& caps) { caps.small_kernels = true; }},
    // It offers cooperative matrices at 16 lanes too, where its compiler crashes on them.
    {"lavapipe-wide-matrices", [](const DriverIdentity& d) { return d.vendor_id == kVendorMesa; },
     [](DeviceCaps& caps) { caps = ApplyMask(caps, {.matrix = caps.subgroup_size > 8}); }},
    // It reports 64 lanes and runs 32, and its subgroup arithmetic is reported to be wrong.
    {"moltenvk-amd-subgroups",
     [](const DriverIdentity& d) { return d.driver_id == kDriverMoltenVk && d.vendor_id == kVendorAmd; },
     [](DeviceCaps& caps) { caps = ApplyMask(caps, {.subgroups = true}); }},
    // Packed dot products are reported to be wrong in some kernels, which one known answer can miss.
    {"amd-proprietary-int8-dot", [](const DriverIdentity& d) { return d.driver_id == kDriverAmdProprietary; },
     [](DeviceCaps& caps) { caps.int8_dot = false; }},
};

}  // namespace

void ApplyQuirks(const DriverIdentity& driver, DeviceCaps& caps) {
  for (const Quirk& quirk : kQuirks) {
    if (quirk.applies(driver)) quirk.apply(caps);
  }
}

}  // namespace tosavk::vulkan
