#include <cmath>

#include "cli/job.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "cli/text.h"

namespace tosavk::cli {

// Ctrl-C needs no handler: the store is replaced in one step, at the end.
Outcome<> TuneCommand(const Options& options) {
  if (options.backend.cache_folder.empty())
    return WrongCall(
        "tuning keeps its choices in the cache folder, and there is none; give one with --cache");
  Job job = TRY(ReadJob(options, true));
  TRY(RequireOneGraph(job, "such a model cannot be tuned"));
  const Device device = TRY(OpenDevice(options));
  // So that a refusal reads as for `run`. The model goes again, to leave room for the tuner's two.
  if (job.open.IsFixed()) {
    TRY(Load(device, job.model, job.path));
  } else {
    TRY(BlameModel(job.path, device.backend().PlanProgram(job.model.artifact())));
  }
  SeedLackingInputs(job);

  const auto total = static_cast<uint32_t>(std::max(1.0, std::ceil(options.tuning_seconds)));
  const auto draw = [total, shown = UINT32_MAX](double share) mutable {
    const auto done = static_cast<uint32_t>(share * total);
    if (std::exchange(shown, done) != done) DrawProgress("Tuning", done, total, " s");
    return true;
  };
  Result<TuneReport> tuned = TuneOn(device, job.open, InputsOf(job), {options.tuning_seconds, draw});
  ClearProgress();
  const TuneReport report = TRY(std::move(tuned));
  if (report.rejected != 0)
    Tell("note",
         Format("{} candidates were dropped, since a run with them gave other results", report.rejected));
  fmt::print("{}", (options.json ? TuneJson : TuneText)(device.backend().Description(), report));
  return {};
}

}  // namespace tosavk::cli
