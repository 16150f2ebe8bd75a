#include "cli/job.h"
#include "cli/json.h"
#include "cli/text.h"

namespace tosavk::cli {

Outcome<> RunCommand(const Options& options) {
  Job job = TRY(ReadJob(options));
  std::vector<HostTensor> inputs;
  for (const TensorInfo& input : job.model.info.inputs) {
    std::optional<HostTensor>& given = job.inputs[inputs.size()];
    if (!given) {
      return WrongCall("input {} {} is missing; give it with -i", Quote(input.name),
                       FormatType(input.dtype, input.shape));
    }
    inputs.push_back(*std::move(given));
  }

  const Device device = TRY(OpenDevice(options));
  const Session session = TRY(Load(device, job.model));
  const std::vector<HostTensor> outputs = ApplyScales(job, TRY(session.Run(inputs, RunTimeout(options))));

  TRY(WriteFiles(OutputFiles(job, options, outputs)));
  const std::vector<Comparison> comparisons = CompareOutputs(job, options, outputs);
  fmt::print("{}", options.json ? RunJson(session, outputs, comparisons)
                                : OutputsText(outputs) + MatchesText(comparisons));
  return RequireMatches(comparisons);
}

}  // namespace tosavk::cli
