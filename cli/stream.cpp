// `bench` on requests whose shapes are drawn from ranges.
#include <numeric>
#include <set>

#include "base/element_count.h"
#include "cli/json.h"
#include "cli/shapes.h"
#include "cli/stopwatch.h"
#include "cli/text.h"
#include "session/seeded.h"
#include "session/shapes.h"

namespace tosavk::cli {
namespace {

constexpr uint32_t kDefaultRequests = 1000;

using InputShapes = std::vector<std::vector<int64_t>>;

Latencies Summarize(std::vector<double> us) {
  if (us.empty()) return {};
  const double mean = std::reduce(us.begin(), us.end()) / static_cast<double>(us.size());
  return {us.size(), mean, Quantile(us, 0.5), Quantile(us, 0.9), Quantile(us, 0.99), Quantile(us, 1)};
}

Outcome<> RefuseOtherOptions(const Options& options) {
  const std::pair<bool, const char*> others[] = {{!options.inputs.empty(), "-i"},
                                                 {!options.expected.empty(), "--expect"},
                                                 {!options.output_folder.empty(), "-o"},
                                                 {options.profile, "--profile"},
                                                 {!options.trace_file.empty(), "--trace"},
                                                 {options.seconds.has_value(), "--time"},
                                                 {options.warmup_seconds.has_value(), "--warmup"}};
  for (const auto& [is_given, name] : others) {
    if (is_given) return WrongCall("{} does not go with a range in --shape", name);
  }
  return {};
}

// Each request takes the start of these, so that no numbers are made while the device is timed.
Outcome<std::vector<HostTensor>> SeedInputs(const Device& device, std::span<const Port> largest) {
  const uint64_t most = TRY(device.backend().GetDeviceInfo()).limits.max_buffer_bytes;
  std::vector<HostTensor> arrays;
  for (uint32_t seed = 0; const Port& port : largest) {
    if (static_cast<uint64_t>(ElementCount(port.shape)) > most / StorageBytes(port.OnDevice().dtype, 1))
      return WrongCall("input {} would be {}, too large for the device", Quote(port.name), port.Describe());
    arrays.push_back(SeededArray(port, ++seed));
  }
  return arrays;
}

// In microseconds.
Result<double> TimeRequest(const Session& session, std::span<const HostTensor> arrays,
                           const InputShapes& shapes, Timeout timeout) {
  std::vector<Input> inputs;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const uint64_t bytes = StorageBytes(arrays[i].dtype, ElementCount(shapes[i]));
    inputs.push_back({"", ArrayView{arrays[i].dtype, shapes[i], std::span(arrays[i].data).first(bytes)}});
  }
  const Stopwatch watch;
  const Submission run = TRY(session.Execute(inputs, timeout));
  TRY(run.Results());
  return watch.Seconds() * 1e6;
}

Failure AtShapes(Failure failure, std::span<const Port> inputs) {
  for (const Port& input : inputs)
    failure.message +=
        Format("{}{} {}", &input == inputs.data() ? "; at " : ", ", Quote(input.name), input.Describe());
  return failure;
}

}  // namespace

Outcome<> StreamCommand(const Options& options) {
  TRY(RefuseOtherOptions(options));
  const auto [fixed, ranged] = TRY(ParseShapes(options.shapes));
  const Model model = TRY(OpenModel(options.model, options, fixed));
  const std::vector<Port> largest =
      TRY(BlameModel(options.model, WithShapes(model.inputs(), LargestShapes(ranged))));
  TRY(RequireFixed(largest));
  Options opened = options;
  opened.backend.checks = false;  // Seeded inputs may be bad ones.
  const Device device = TRY(OpenDevice(opened));
  const Session session = TRY(Load(device, model, options.model));
  const std::vector<HostTensor> arrays = TRY(SeedInputs(device, largest));

  std::mt19937_64 engine;
  std::set<InputShapes> seen;
  std::vector<double> all, without_compiling;
  CompileCounts counts = session.GetCompileCounts();
  while (all.size() < (options.iterations != 0 ? options.iterations : kDefaultRequests)) {
    const std::vector<NamedShape> drawn = DrawShapes(ranged, model.inputs(), engine);
    const std::vector<Port> inputs = TRY(BlameModel(options.model, WithShapes(model.inputs(), drawn)));
    InputShapes shapes;
    for (const Port& input : inputs) shapes.push_back(input.shape);
    const Result<double> us = TimeRequest(session, arrays, shapes, RunTimeout(options));
    if (!us) return std::unexpected(AtShapes(ModelFailure(options.model, us.error()), inputs));
    const CompileCounts before = std::exchange(counts, session.GetCompileCounts());
    all.push_back(*us);
    if (counts.classes == before.classes && counts.fixed_shapes == before.fixed_shapes)
      without_compiling.push_back(*us);
    seen.insert(std::move(shapes));
  }
  const StreamTiming timing{seen.size(), counts, Summarize(all), Summarize(without_compiling)};
  fmt::print("{}", (options.json ? StreamJson : StreamText)(device.backend().Description(), timing));
  return {};
}

}  // namespace tosavk::cli
