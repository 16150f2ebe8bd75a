#include "cli/json.h"
#include "cli/subject.h"
#include "cli/text.h"

namespace tosavk::cli {

Outcome<> RunCommand(const Options& options) {
  const Job job = TRY(ReadJob(options, false));
  const Device device = TRY(OpenDevice(options));
  const Session session = TRY(Load(device, job.model, job.path));
  const Subject subject = TRY(Prepare(session, job, RunTimeout(options)));
  const Submission submission = TRY(session.Submit(subject.inputs, subject.outputs, subject.timeout));
  TRY(submission.Finish(subject.timeout));
  const std::vector<HostTensor> outputs = TRY(ReadOutputs(subject, job));

  TRY(WriteFiles(OutputFiles(job, options, outputs)));
  const std::vector<Comparison> comparisons = CompareOutputs(job, options, outputs);
  fmt::print("{}", options.json ? RunJson(session, outputs, comparisons)
                                : OutputsText(outputs) + MatchesText(comparisons));
  return RequireMatches(comparisons);
}

}  // namespace tosavk::cli
