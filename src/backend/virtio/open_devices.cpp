#include "backend/virtio/open_devices.h"

#include <atomic>

namespace tosavk::virtio {

// GCC makes an inline variable a unique symbol, of which the loader keeps one for all libraries, however they
// were opened. The table is never destroyed, since a device may outlive static objects.
[[gnu::visibility("default")]] inline std::atomic<OpenDevices*> open_devices;

OpenDevices& GetOpenDevices() {
  auto made = std::make_unique<OpenDevices>();
  OpenDevices* existing = nullptr;
  return open_devices.compare_exchange_strong(existing, made.get()) ? *made.release() : *existing;
}

}  // namespace tosavk::virtio
