#include <cstdlib>

#include "base/guard.h"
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

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::string CacheFolder() {
  if (std::string folder = Environment("TOSAVK_CACHE"); !folder.empty()) return folder == "off" ? "" : folder;
  if (const std::string root = Environment("XDG_CACHE_HOME"); !root.empty()) return root + "/tosavk";
  if (const std::string home = Environment("HOME"); !home.empty()) return home + "/.cache/tosavk";
  return "";
}

}  // namespace

BackendOptions OptionsFromEnvironment() {
  BackendOptions options{
      .allow_software = true, .without = Environment("TOSAVK_WITHOUT"), .cache_folder = CacheFolder()};
  if (std::string device = Environment("TOSAVK_DEVICE"); !device.empty()) options.device = std::move(device);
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
