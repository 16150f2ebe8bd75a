// Checks and times a device, for a file that its owner can publish.

#include <algorithm>

#include "backend/device_text.h"
#include "base/element_count.h"
#include "base/os/process.h"
#include "cli/report_cases.h"
#include "cli/setup.h"
#include "cli/text.h"
#include "cli/timing.h"
#include "session/outputs.h"
#include "tosa/compare.h"
#include "tosa/elements.h"

namespace tosavk::cli {
namespace {

constexpr std::chrono::seconds kLongestStep{120};
constexpr int64_t kMostCheckedElements = 1500;
constexpr std::string_view kMasks[] = {"", "matrix", "all"};

// Each runs in a process of its own, so that a driver which crashes, hangs or loses its device spoils no
// other step. This process never loads the driver.
using Step = std::function<Outcome<std::string>()>;

os::Isolator::Answer AnswerOf(const Outcome<std::string>& outcome) {
  if (outcome) return {.text = *outcome};
  return {static_cast<int>(outcome.error().status), outcome.error().message};
}

Outcome<std::string> OutcomeOf(const Result<os::Isolator::Answer>& answer) {
  if (!answer) return std::unexpected(Failure(Exit::kNoDevice, answer.error().message));
  if (answer->status != 0) return std::unexpected(Failure(static_cast<Exit>(answer->status), answer->text));
  return answer->text;
}

Result<std::vector<std::byte>> BytesOf(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.bytes());
  TRY(tensor.Read(bytes));
  return bytes;
}

// At places that are spread over the output, with its first and its last.
Outcome<> CheckAnswer(const ReportGraph& graph, const Tensor& output, std::span<const std::byte> bytes) {
  const int64_t count = ElementCount(output.shape());
  const std::vector<int64_t> shape = {std::min(count, kMostCheckedElements)};
  std::vector<double> actual, expected;
  for (int64_t i = 0; i < shape[0]; ++i) {
    const int64_t at = i * (count - 1) / std::max<int64_t>(shape[0] - 1, 1);
    actual.push_back(tosa::Decode(output.dtype(), tosa::ElementBits(output.dtype(), bytes, at)));
    expected.push_back(graph.expected(at));
  }
  const auto view = [&](const std::vector<double>& numbers) {
    return ArrayView{DType::kFp64, shape, std::as_bytes(std::span(numbers))};
  };
  const tosa::Difference difference = tosa::Compare(view(actual), view(expected), {.rtol = graph.rtol});
  if (difference.mismatches == 0) return {};
  return std::unexpected(
      Failure(Exit::kDiffers,
              Format("{} of {} values are wrong, such as {:g} for {:g}", difference.mismatches, shape[0],
                     actual[difference.first_mismatch], expected[difference.first_mismatch])));
}

Outcome<std::string> RunCase(const ReportCase& report_case, const Options& options) {
  const ReportGraph graph = report_case.make();
  const Device device = TRY(Device::Open(options.backend));
  const Session session = TRY(Session::Load(device, SpanSource(graph.file)));
  const Subject subject{session, TRY(session.AllocateInputs()), TRY(session.AllocateOutputs())};
  for (size_t i = 0; i < graph.inputs.size(); ++i) TRY(subject.inputs[i].Write(graph.inputs[i]));
  const Submission run = TRY(session.Submit(subject.inputs, subject.outputs));
  TRY(run.Finish());
  const std::vector<std::byte> first = TRY(BytesOf(subject.outputs[0]));
  TRY(CheckAnswer(graph, subject.outputs[0], first));

  Timing timing;
  TRY(TimeRuns(subject, options, timing));
  if (TRY(BytesOf(subject.outputs[0])) != first)
    return std::unexpected(Failure(Exit::kDiffers, "a later run gave other bits"));
  const ProgramInfo& info = session.info();
  const auto longest = std::ranges::max_element(info.plan.dispatches, {}, &DispatchSummary::work);
  std::string text = Format("ok {:>12.1f} us  {}", timing.median_us, longest->label);
  for (const std::string& fallback : info.fallbacks) text += "; " + fallback;
  return text;
}

Options Masked(Options options, std::string_view without) {
  options.seconds = options.warmup_seconds = options.seconds.value_or(0.2);
  std::string& list = options.backend.without;
  list += Format("{}{}", list.empty() || without.empty() ? "" : ",", without);
  return options;
}

// In the order of the report.
std::vector<Step> StepsOf(const Options& options, std::span<const ReportCase> cases) {
  std::vector<Step> steps;
  steps.emplace_back([&]() -> Outcome<std::string> {
    const Device device = TRY(OpenDevice(options));
    return DevicesText({&device.backend().Description(), 1});
  });
  steps.emplace_back([&]() -> Outcome<std::string> { return TRY(backend::DeviceText(options.backend)); });
  for (const std::string_view without : kMasks) {
    for (const ReportCase& each : cases)
      steps.emplace_back([&, without] { return RunCase(each, Masked(options, without)); });
  }
  return steps;
}

}  // namespace

Outcome<> ReportCommand(const Options& options) {
  const std::string& path = options.report_file;
  TRY(CheckOutput(path, FileKind::kText, {}));
  std::vector<ReportCase> cases = ReportCases();
  std::erase_if(cases, [&](const ReportCase& each) { return !each.name.contains(options.only); });
  if (cases.empty()) return WrongCall("no case has {} in its name", Quote(options.only));

  const std::vector<Step> steps = StepsOf(options, cases);
  const os::Isolator isolator([&](size_t number) { return AnswerOf(steps.at(number)()); }, kLongestStep);

  std::string report;
  const auto say = [&](const std::string& text) {
    report += text;
    fmt::print("{}", text);
    std::fflush(stdout);
  };
  size_t next_step = 0, failures = 0;
  const std::string device = TRY(OutcomeOf(isolator.Run(next_step++)));
  say(Format("tosavk report 1\nrelease {}, on {}\n{}", TOSAVK_VERSION, os::SystemName(), device));
  const auto attempt = [&] {
    const Outcome<std::string> outcome = OutcomeOf(isolator.Run(next_step++));
    failures += !outcome;
    return outcome ? *outcome : "FAILED: " + outcome.error().message;
  };
  say(attempt() + "\n");

  for (const std::string_view without : kMasks) {
    const std::string list = Masked(options, without).backend.without;
    say(Format("without: {}\n", list.empty() ? "nothing" : list));
    for (const ReportCase& each : cases) say(Format("  {:<30}{}\n", each.name, attempt()));
  }
  say(Format("{} failed\n", failures));

  const Output file{FileKind::kText, {path, {std::as_bytes(std::span(report))}}};
  TRY(WriteOutputs({&file, 1}, {}, {}));
  Tell("note", Format("wrote {:?}, which you can attach to an issue", path));
  if (failures != 0) return std::unexpected(Failure(Exit::kDiffers, Format("{} checks failed", failures)));
  return {};
}

}  // namespace tosavk::cli
