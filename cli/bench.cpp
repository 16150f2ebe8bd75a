#include <algorithm>

#include "cli/job.h"
#include "cli/json.h"
#include "cli/shapes.h"
#include "cli/stopwatch.h"
#include "cli/text.h"

namespace tosavk::cli {
namespace {

Result<Subject> Prepare(const Session& session, const Job& job, Timeout timeout) {
  Subject subject{.session = session, .timeout = timeout};
  subject.inputs = TRY(session.AllocateInputs());
  subject.outputs = TRY(session.AllocateOutputs());
  for (size_t i = 0; const Input& input : InputsOf(job)) {
    const Tensor& tensor = subject.inputs[i++];
    TRY(WriteTensor(tensor, std::get<ArrayView>(input.value), "input " + Quote(tensor.port().name),
                    input.conversion));
  }
  return subject;
}

struct Sample {
  double submit_us, total_us;
};

Result<Sample> RunOnce(const Subject& subject) {
  const Stopwatch watch;
  const Submission submission = TRY(subject.session.Submit(subject.inputs, subject.outputs, subject.timeout));
  const double submitted = watch.Seconds();
  TRY(submission.Finish(subject.timeout));
  return Sample{submitted * 1e6, watch.Seconds() * 1e6};
}

// Of a few profiled runs, the one of median length.
Result<std::vector<DispatchTiming>> TypicalProfile(const Subject& subject, uint64_t runs) {
  std::vector<std::vector<DispatchTiming>> profiles;
  while (profiles.size() < runs)
    profiles.push_back(TRY(subject.session.Profile(subject.inputs, subject.outputs)));
  std::ranges::sort(profiles, {}, [](const std::vector<DispatchTiming>& profile) {
    return profile.empty() ? 0 : profile.back().start_ns + profile.back().duration_ns;
  });
  return profiles[profiles.size() / 2];
}

std::vector<KernelTime> SumByKernel(const PlanSummary& plan, std::span<const DispatchTiming> dispatches) {
  std::vector<KernelTime> kernels(plan.kernels.size());
  for (const DispatchTiming& time : dispatches) {
    const uint32_t id = plan.dispatches[time.dispatch].kernel;
    if (kernels[id].dispatches == 0) kernels[id] = {.kernel = id, .first_dispatch = time.dispatch};
    ++kernels[id].dispatches;
    kernels[id].us += static_cast<double>(time.duration_ns) / 1e3;
  }
  std::erase_if(kernels, [](const KernelTime& kernel) { return kernel.dispatches == 0; });
  std::ranges::sort(kernels, std::greater(), &KernelTime::us);
  return kernels;
}

}  // namespace

Result<> TimeRuns(const Subject& subject, const Options& options, Timing& timing) {
  constexpr size_t kLeastRuns = 3;
  // A GPU takes a while to reach its full clock.
  for (const Stopwatch watch; watch.Seconds() < options.warmup_seconds.value_or(0.3);) TRY(RunOnce(subject));
  std::vector<double> submits, totals;
  const Stopwatch watch;
  while (options.iterations != 0
             ? totals.size() < options.iterations
             : totals.size() < kLeastRuns || watch.Seconds() < options.seconds.value_or(1)) {
    const Sample sample = TRY(RunOnce(subject));
    submits.push_back(sample.submit_us);
    totals.push_back(sample.total_us);
  }
  timing.iterations = totals.size();
  timing.min_us = Quantile(totals, 0);
  timing.median_us = Quantile(totals, 0.5);
  timing.p99_us = Quantile(totals, 0.99);
  timing.submit_us = Quantile(submits, 0.5);
  return {};
}

Outcome<> BenchCommand(const Options& options) {
  if (!TRY(ParseShapes(options.shapes)).ranged.empty()) return StreamCommand(options);
  Job job = TRY(ReadJob(options, true));
  TRY(RequireOneGraph(job, "bench times such a model only with a range in --shape"));
  Timing timing;
  const Stopwatch opening;
  // Seeded inputs may be bad ones, and so may the state that endless runs build up. Neither changes the time.
  Options opened = options;
  opened.backend.checks = !options.output_folder.empty() ||
                          (job.model.info().variables.empty() &&
                           std::ranges::all_of(job.inputs, [](const auto& x) { return x.has_value(); }));
  const Device device = TRY(OpenDevice(opened));
  timing.open_ms = opening.Seconds() * 1e3;
  const Stopwatch loading;
  const Session session = TRY(Load(device, job.model, job.path));
  timing.load_ms = loading.Seconds() * 1e3;
  SeedLackingInputs(job);

  // The first run is the one that is checked and saved: later ones start from changed variables.
  std::vector<HostTensor> outputs;
  if (!options.expected.empty() || !options.output_folder.empty()) {
    const Submission run = TRY(session.Execute(InputsOf(job), RunTimeout(options)));
    outputs = TRY(run.Results());
  }
  const std::vector<Comparison> comparisons = TRY(CompareOutputs(job, options, outputs));
  TRY(RequireMatches(comparisons));

  const Subject subject = TRY(Prepare(session, job, RunTimeout(options)));
  TRY(RunOnce(subject));  // It records the commands.
  TRY(TimeRuns(subject, options, timing));
  std::vector<OutputFile> files = OutputFiles(job, options, outputs);
  if (options.profile || !options.trace_file.empty()) {
    timing.dispatches = TRY(TypicalProfile(subject, std::min<uint64_t>(timing.iterations, 9)));
    timing.kernels = SumByKernel(session.info().plan, timing.dispatches);
  }
  if (!options.trace_file.empty())
    files.push_back({options.trace_file, TraceJson(session, timing.dispatches)});
  TRY(WriteFiles(job.model, files, EarlierOutputs(options.output_folder)));
  fmt::print("{}", options.json ? BenchJson(session, timing, comparisons)
                                : MatchesText(comparisons) + BenchText(session, timing));
  return {};
}

}  // namespace tosavk::cli
