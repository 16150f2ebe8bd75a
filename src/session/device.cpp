
#include "base/guard.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/result.h"
#include "session/device_state.h"

namespace tosavk {
namespace {

struct Releaser {
  ReleaseResult operator()(Buffer buffer) const { return backend.FreeBuffer(buffer); }
  ReleaseResult operator()(Program program) const { return backend.UnloadProgram(program); }

  Backend& backend;
};

bool IsBusy(const ReleaseResult& result) { return !result && result.error().error.code == ErrorCode::kBusy; }

std::string CacheFolder() {
  if (std::string folder = os::Environment("TOSAVK_CACHE"); !folder.empty())
    return folder == "off" ? "" : folder;
  const os::Path root = os::UserCacheFolder();
  return root.empty() ? "" : (root / "tosavk").string();
}

}  // namespace

BackendOptions OptionsFromEnvironment() {
  BackendOptions options{
      .allow_software = true, .without = os::Environment("TOSAVK_WITHOUT"), .cache_folder = CacheFolder()};
  if (std::string device = os::Environment("TOSAVK_DEVICE"); !device.empty())
    options.device = std::move(device);
  return options;
}

void DeviceState::Release(Object object) {
  if (!IsBusy(std::visit(Releaser{*backend}, object))) return;
  // With no memory to note it, it lasts as long as the device.
  (void)Guard([&]() -> Result<> {
    const std::lock_guard lock(mutex);
    held.push_back(object);
    return {};
  });
}

void DeviceState::Collect() {
  if (origin.IsInherited()) return;
  runs.PollAbandoned();
  const std::lock_guard lock(mutex);
  std::erase_if(held, [&](Object object) { return !IsBusy(std::visit(Releaser{*backend}, object)); });
}

Result<Device> Device::Open(const BackendOptions& options) {
  return Guard([&]() -> Result<Device> {
    std::unique_ptr<Backend> backend = TRY(OpenBackend(options));
    const Context context = TRY(backend->CreateContext());
    const Queue queue = TRY(backend->CreateQueue(context));
    const uint32_t places = TRY(backend->GetDeviceInfo()).limits.max_events_per_context;
    Backend& opened = *backend;
    std::shared_ptr<DeviceState> state(
        new DeviceState{std::move(backend), context, queue, RunQueue(opened, queue, places)});
    state->limits = options.program_limits;
    if (!(state->backend->Description().capabilities & kDeviceLocalMemory))
      state->domain = MemoryDomain::kHost;
    return Device(std::move(state));
  });
}

Backend& Device::backend() const { return *state_->backend; }
Context Device::context() const { return state_->context; }
Queue Device::queue() const { return state_->queue; }

}  // namespace tosavk
