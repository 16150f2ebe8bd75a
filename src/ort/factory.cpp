// The plugin's entry points. ONNX Runtime is shown one device, and the option `device` says which it is.
#include <map>

#include "ort/provider.h"
#include "session/device_state.h"

namespace tosavk::ort {
namespace {

constexpr const char* kVendor = "tosavk";

class Factory : public OrtEpFactory {
 public:
  explicit Factory(const char* runtime_version)
      : OrtEpFactory{.ort_version_supported = ORT_API_VERSION}, runtime_version_(runtime_version) {
    GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return kVendor; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return kVendorId; };
    GetVersion = [](const OrtEpFactory*) noexcept { return TOSAVK_VERSION; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const*, size_t,
                             OrtEpDevice** devices, size_t, size_t* count) noexcept {
      return ToStatus([&] {
        devices[0] = Of(self).Declare();
        *count = 1;
      });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                  const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** provider) noexcept {
      return ToStatus([&] {
        const Settings settings(options, logger, Of(self).runtime_version_);
        *provider = new Provider(settings, Of(self).Open(settings));
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo* info, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept {
      return ToStatus([&] { *allocator = NewAllocator(info, nullptr); });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept { DeleteAllocator(allocator); };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = DataTransfer();
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    Ort::ThrowOnError(Ort::GetEpApi().CreateHardwareDevice(OrtHardwareDeviceType_GPU, kVendorId, 0, kVendor,
                                                           nullptr, &hardware_));
  }
  Factory(const Factory&) = delete;
  ~Factory() { Ort::GetEpApi().ReleaseHardwareDevice(hardware_); }

  static Factory& Of(OrtEpFactory* self) { return *static_cast<Factory*>(self); }

 private:
  // It does not look for hardware, so a program may still fork once the plugin is registered.
  OrtEpDevice* Declare() {
    Ort::ConstHardwareDevice hardware(hardware_);
    Ort::EpDevice device(*this, hardware);
    Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(device, memory_));
    return device.release();
  }

  // Sessions with the same options share a device. Null if there is none, and none was asked for.
  std::shared_ptr<const Device> Open(const Settings& settings) {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<const Device>& shared = devices_[{settings.backend.device, settings.backend.cache_folder}];
    if (auto device = shared.lock(); device && !StateOf(*device).origin.IsInherited()) return device;
    Result<Device> opened = Device::Open(settings.backend);
    if (!opened && settings.backend.device == BackendOptions().device) {
      settings.Log(ORT_LOGGING_LEVEL_WARNING,
                   "found no GPU, so ONNX Runtime's own providers run this model: " + opened.error().message);
      return nullptr;
    }
    const auto device = std::make_shared<const Device>(ValueOrThrow(std::move(opened)));
    shared = device;
    return device;
  }

  const std::string runtime_version_;
  OrtHardwareDevice* hardware_ = nullptr;
  const Ort::MemoryInfo memory_{kVendor,           OrtMemoryInfoDeviceType_GPU, kVendorId,
                                /*device_id=*/0,   OrtDeviceMemoryType_DEFAULT, /*alignment=*/0,
                                OrtDeviceAllocator};
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::weak_ptr<const Device>> devices_;
};

}  // namespace
}  // namespace tosavk::ort

extern "C" ORT_EXPORT OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base, const OrtLogger*,
                                                   OrtEpFactory** factories, size_t, size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (!api) return base->GetApi(1)->CreateStatus(ORT_FAIL, "tosavk: this release of ONNX Runtime is too old");
  Ort::InitApi(api);
  return tosavk::ort::ToStatus([&] {
    factories[0] = new tosavk::ort::Factory(base->GetVersionString());
    *count = 1;
  });
}

extern "C" ORT_EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete &tosavk::ort::Factory::Of(factory);
  return nullptr;
}
