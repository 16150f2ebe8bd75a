// The commands that run nothing: devices, inspect and check.
#include "cli/files.h"
#include "cli/json.h"
#include "cli/setup.h"
#include "cli/text.h"

namespace tosavk::cli {
namespace {

std::vector<OutputFile> DumpFiles(const std::string& folder, const PlanSummary& plan) {
  std::vector<OutputFile> files = {{folder + "/graph.ir", plan.ir}};
  for (size_t i = 0; i < plan.kernels.size(); ++i) {
    files.push_back(
        {Format("{}/kernel_{:03}_{}.comp", folder, i, plan.kernels[i].family), plan.kernels[i].source});
  }
  return files;
}

// What only a device can tell about a valid file.
Outcome<std::vector<Error>> CheckOnDevice(const Options& options) {
  const Model model = TRY(OpenModel(options.model, options));
  Outcome<Device> device = OpenDevice(options);
  if (!device) {
    if (device.error().status == Exit::kNoDevice)
      device.error().message.insert(0, "the model is valid, but ");
    return std::unexpected(device.error());
  }
  const Result<PlanSummary> plan =
      device->backend().PlanProgram({.target = model.target, .payload = model.file});
  return plan ? std::vector<Error>() : std::vector{plan.error()};
}

}  // namespace

Outcome<> DevicesCommand(const Options& options) {
  std::vector<DeviceDescription> devices;
  if (IsAutoDevice(options)) {
    devices = TRY(ListDevices(options.backend.without));
  } else {
    const Device device = TRY(OpenDevice(options));
    devices.push_back(device.backend().Description());
  }
  fmt::print("{}", options.json ? DevicesJson(devices) : DevicesText(devices));
  return {};
}

Outcome<> InspectCommand(const Options& options) {
  const Model model = TRY(OpenModel(options.model, options));
  const bool dump = !options.dump_folder.empty();
  if (!options.plan && !options.dot && !dump) {
    fmt::print("{}", options.json ? ModelJson(model) : ModelText(model));
    return {};
  }
  const Device device = TRY(OpenDevice(options));
  const PlanSummary plan = TRY(
      BlameModel(model.path, device.backend().PlanProgram({.target = model.target, .payload = model.file},
                                                          dump ? PlanDetail::kText : PlanDetail::kSummary)));
  if (dump) TRY(WriteFiles(DumpFiles(options.dump_folder, plan)));
  const DeviceDescription& description = device.backend().Description();
  fmt::print("{}", options.dot    ? PlanDot(model.info, plan)
                   : options.json ? PlanJson(model, plan, description)
                                  : ModelText(model) + PlanText(plan, description));
  return {};
}

Outcome<> CheckCommand(const Options& options) {
  const std::optional<TargetWords> target = TRY(GivenTarget(options));
  const FileSource file = TRY(FileSource::Open(options.model));
  const Result<> format = RefuseOtherFormats(file);
  std::vector<Error> errors = format ? CheckModel(file, target) : std::vector{format.error()};
  if (errors.empty()) errors = TRY(CheckOnDevice(options));

  if (options.json) fmt::print("{}", CheckJson(errors));
  if (errors.empty()) {
    if (!options.json) fmt::print("ok\n");
    return {};
  }
  Failure failure = ModelFailure(options.model, errors[0]);
  for (size_t i = 1; i < errors.size(); ++i)
    failure.message += "\n" + ModelFailure(options.model, errors[i]).message;
  return std::unexpected(failure);
}

}  // namespace tosavk::cli
