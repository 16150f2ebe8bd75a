#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <random>

#include "cli/convert.h"
#include "cli/job.h"
#include "cli/json.h"
#include "cli/text.h"
#include "tosa/elements.h"

namespace tosavk::cli {
namespace {

class Stopwatch {
 public:
  double Seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// A loaded model whose inputs and outputs stay on the device.
struct Subject {
  Session session;
  std::vector<Tensor> inputs, outputs;
  Timeout timeout;
};

struct Sample {
  double submit_us, total_us;
};

// Seeded values that keep a typical model's arithmetic finite and its indices in range.
HostTensor RandomTensor(const TensorInfo& input, uint32_t seed) {
  // A large tensor repeats one stretch, since making numbers is slower than running most models. Its
  // length is twice a prime: whole bytes, and out of step with any row.
  constexpr size_t kStretch = size_t{2} * 131071;
  // Wide integers are mostly indices, and the smallest table in common use has two rows.
  const int most = input.dtype == DType::kInt4 ? 7 : 127;
  const bool small = input.dtype == DType::kBool || StorageBits(input.dtype) >= 32;
  std::uniform_int_distribution<int> integer(small ? 0 : -most, small ? 1 : most);
  std::normal_distribution<double> real;
  std::mt19937 engine(seed);
  std::vector<double> numbers(std::min(Count(input.shape), kStretch));
  for (double& number : numbers) number = IsFloat(input.dtype) ? real(engine) : integer(engine);

  const std::vector<std::byte> stretch = tosa::Pack(input.dtype, numbers);
  std::vector<std::byte> data(input.bytes);
  for (size_t at = 0; at < data.size(); at += stretch.size()) {
    std::memcpy(&data[at], stretch.data(), std::min(stretch.size(), data.size() - at));
  }
  return {input.name, input.dtype, input.shape, std::move(data)};
}

Result<Subject> Prepare(const Session& session, const Job& job, Timeout timeout) {
  Subject subject{.session = session, .timeout = timeout};
  subject.inputs = TRY(session.AllocateInputs());
  subject.outputs = TRY(session.AllocateOutputs());
  for (uint32_t i = 0; i < job.inputs.size(); ++i) {
    TRY(job.inputs[i] ? subject.inputs[i].Write(job.inputs[i]->data)
                      : subject.inputs[i].Write(RandomTensor(job.model.info.inputs[i], i + 1).data));
  }
  return subject;
}

Result<Sample> RunOnce(const Subject& subject) {
  const Stopwatch watch;
  const Submission submission = TRY(subject.session.Submit(subject.inputs, subject.outputs, subject.timeout));
  const double submitted = watch.Seconds();
  TRY(submission.Finish(subject.timeout));
  return Sample{submitted * 1e6, watch.Seconds() * 1e6};
}

Result<std::vector<HostTensor>> ReadOutputs(const Subject& subject) {
  std::vector<HostTensor> outputs;
  for (const TensorInfo& info : subject.session.info().model.outputs) {
    std::vector<std::byte> data(info.bytes);
    TRY(subject.outputs[outputs.size()].Read(data));
    outputs.push_back({info.name, info.dtype, info.shape, std::move(data)});
  }
  return outputs;
}

// By nearest rank.
double Quantile(std::vector<double>& values, double fraction) {
  const auto rank = static_cast<size_t>(std::ceil(fraction * static_cast<double>(values.size())));
  const auto nth = values.begin() + static_cast<ptrdiff_t>(std::max<size_t>(rank, 1) - 1);
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

Result<> Measure(const Subject& subject, const Options& options, Timing& timing) {
  constexpr size_t kLeastRuns = 3;
  // A GPU takes a while to reach its full clock.
  for (const Stopwatch watch; watch.Seconds() < options.warmup_seconds;) TRY(RunOnce(subject));
  std::vector<double> submits, totals;
  const Stopwatch watch;
  while (options.iterations != 0 ? totals.size() < options.iterations
                                 : totals.size() < kLeastRuns || watch.Seconds() < options.seconds) {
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

Outcome<> BenchCommand(const Options& options) {
  const Job job = TRY(ReadJob(options));
  Timing timing;
  const Stopwatch opening;
  const Device device = TRY(OpenDevice(options));
  timing.open_ms = opening.Seconds() * 1e3;
  const Stopwatch loading;
  const Session session = TRY(Load(device, job.model));
  timing.load_ms = loading.Seconds() * 1e3;

  // The first run is the one that is checked and saved: later ones start from changed variables.
  const Subject subject = TRY(Prepare(session, job, RunTimeout(options)));
  TRY(RunOnce(subject));
  std::vector<HostTensor> outputs;
  if (!options.expected.empty() || !options.output_folder.empty()) {
    outputs = ApplyScales(job, TRY(ReadOutputs(subject)));
  }
  const std::vector<Comparison> comparisons = CompareOutputs(job, options, outputs);
  TRY(RequireMatches(comparisons));

  TRY(Measure(subject, options, timing));
  std::vector<OutputFile> files = OutputFiles(job, options, outputs);
  if (options.profile || !options.trace_file.empty()) {
    timing.dispatches = TRY(TypicalProfile(subject, std::min<uint64_t>(timing.iterations, 9)));
    timing.kernels = SumByKernel(session.info().plan, timing.dispatches);
  }
  if (!options.trace_file.empty())
    files.push_back({options.trace_file, TraceJson(session, timing.dispatches)});
  TRY(WriteFiles(files));
  fmt::print("{}", options.json ? BenchJson(session, timing, comparisons)
                                : MatchesText(comparisons) + BenchText(session, timing));
  return {};
}

}  // namespace tosavk::cli
