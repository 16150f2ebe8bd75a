// The devices that this process has open. One has a single driver at a time, so all who open it share that.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace tosavk::virtio {

struct Device;  // Rust's.

struct OpenDevices {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<Device>> by_key;
};

// Python's module and ONNX Runtime's plugin each have their own copy of tosavk, and get the same table from
// this if they compile its source themselves and export its variable.
OpenDevices& GetOpenDevices();

}  // namespace tosavk::virtio
