#include "cli/job.h"
#include "cli/json.h"
#include "cli/text.h"

namespace tosavk::cli {

Outcome<> RunCommand(const Options& options) {
  const Job job = TRY(ReadJob(options, false));
  const Device device = TRY(OpenDevice(options));
  const Session session = TRY(Load(device, job.model, job.path));
  const Submission run = TRY(session.Execute(InputsOf(job), RunTimeout(options)));
  const std::vector<HostTensor> outputs = TRY(run.Results());

  TRY(WriteFiles(job.model, OutputFiles(job, options, outputs), EarlierOutputs(options.output_folder)));
  const std::vector<Comparison> comparisons = TRY(CompareOutputs(job, options, outputs));
  fmt::print("{}", options.json ? RunJson(session, outputs, comparisons)
                                : OutputsText(outputs) + MatchesText(comparisons));
  return RequireMatches(comparisons);
}

}  // namespace tosavk::cli
