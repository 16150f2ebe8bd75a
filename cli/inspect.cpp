// The commands that run nothing: devices, inspect and check.
#include "cli/job.h"
#include "cli/json.h"
#include "cli/text.h"

namespace tosavk::cli {
namespace {

std::vector<OutputFile> DumpFiles(const std::string& folder, const PlanSummary& plan) {
  std::vector<OutputFile> files = {{folder + "/graph.ir", plan.ir}};
  for (size_t i = 0; i < plan.stages.size(); ++i)
    files.push_back({Format("{}/stage_{:02}_{}.ir", folder, i, plan.stages[i].name), plan.stages[i].ir});
  for (size_t i = 0; i < plan.kernels.size(); ++i) {
    files.push_back(
        {Format("{}/kernel_{:03}_{}.comp", folder, i, plan.kernels[i].family), plan.kernels[i].source});
  }
  return files;
}

// A TOSA file is verified anew, since opening it stops at the first reason.
std::vector<Error> AllReasons(const std::string& path, const ModelOptions& options, const Error& first) {
  const Result<FileSource> file = FileSource::Open(path);
  const std::vector<Error> reasons = file && RefuseOtherFormats(*file)
                                         ? CheckModel(*file, options.target, options.limits)
                                         : std::vector<Error>();
  return !reasons.empty() && reasons[0].message == first.message ? reasons : Causes(first);
}

// Only a run reaches the later stages.
Outcome<std::vector<Error>> TryStages(const Device& device, const Options& options) {
  Job job = TRY(ReadJob(options, true));
  const bool is_seeded = std::ranges::any_of(job.inputs, std::logical_not());
  Tell("note",
       Format("shapes depend on data, so the model is run, on {} inputs; others may take other branches",
              is_seeded ? "seeded" : "the given"));
  SeedLackingInputs(job);
  const Result<Submission> run = Session::Load(device, job.model).and_then([&](const Session& session) {
    return session.Execute(InputsOf(job), RunTimeout(options));
  });
  return run ? std::vector<Error>() : Causes(run.error());
}

// What only a device can tell about a valid file.
Outcome<std::vector<Error>> CheckOnDevice(const Model& model, const Options& options) {
  if (const Outcome<> fixed = RequireFixed(model.inputs()); !fixed)
    return WrongCall("the operators are known, but the model was not tried: {}", fixed.error().message);
  Outcome<Device> device = OpenDevice(options);
  if (!device) {
    if (device.error().status == Exit::kNoDevice)
      device.error().message.insert(0, "the model is valid, but ");
    return std::unexpected(device.error());
  }
  if (!model.IsFixed()) return TryStages(*device, options);
  const Result<PlanSummary> plan = device->backend().PlanProgram(model.artifact());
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
  const bool dump = !options.dump_folder.empty();
  if (!options.plan && !options.dot && !dump) {
    const Model model = TRY(OpenModel(options.model, options));
    fmt::print("{}", options.json ? ModelJson(model) : ModelText(model));
    return {};
  }
  const auto [open, model] = TRY(OpenAtShapes(options.model, options));
  TRY(RequireFixed(model.inputs()));
  const std::vector<NamedShape> shapes =
      options.fixed ? std::vector<NamedShape>() : TRY(GivenShapes(options));
  const Device device = TRY(OpenDevice(options));
  const ProgramInfo info = TRY(BlameModel(
      options.model, PlanShapes(device, open, shapes, dump ? PlanDetail::kText : PlanDetail::kSummary)));
  for (const std::string& fallback : info.fallbacks) Tell("note", fallback);
  const PlanSummary& plan = info.plan;
  if (dump) TRY(WriteFiles(model, DumpFiles(options.dump_folder, plan), EarlierDump(options.dump_folder)));
  const DeviceDescription& description = device.backend().Description();
  fmt::print("{}", options.dot    ? PlanDot(model.info(), plan)
                   : options.json ? PlanJson(model, plan, description)
                                  : ModelText(model) + PlanText(plan, description));
  return {};
}

Outcome<> CheckCommand(const Options& options) {
  const ModelOptions model_options = TRY(ModelOptionsOf(options));
  const Result<Model> model = Model::Open(options.model, model_options);
  if (!model && Failure(model.error()).status == Exit::kWrongCall &&
      model.error().code != ErrorCode::kInvalidArgument)
    return std::unexpected(ModelFailure(options.model, model.error()));
  const std::vector<Error> errors =
      model ? TRY(CheckOnDevice(*model, options)) : AllReasons(options.model, model_options, model.error());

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
