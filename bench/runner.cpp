// Keeps one graph loaded and times it on request, so that its turns can alternate with a peer's.
// Each line of standard input is a JSON request, and gets one line of JSON back.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "backend/open.h"
#include "files.h"
#include "must.h"
#include "process_memory.h"

namespace tosavk::bench {
namespace {

using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;

double MicrosecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// Makes one run do its work several times over, each time after the last has ended. No graph can say
// this, since the compiler would merge or overlap the copies.
void Repeat(compiler::Block& run, size_t repeats) {
  std::vector<compiler::Dispatch> once = run.dispatches;
  once.at(0).barrier = true;
  for (size_t i = 1; i < repeats; ++i) run.dispatches.insert(run.dispatches.end(), once.begin(), once.end());
}

class Runner {
 public:
  Json Answer(const Json& request) {
    const std::string verb = request.at("verb");
    if (verb == "load") return Load(request);
    if (verb == "run") return Run(request.at("inputs"), request.at("output"));
    if (verb == "time") return Time(request.at("seconds"), request.at("transfers"));
    return Profile();
  }

 private:
  Json Load(const Json& request) {
    repeats_ = request.at("repeats");
    const BackendOptions options{.device = request.at("device"),
                                 .allow_software = true,
                                 .without = request.at("without"),
                                 .cache_folder = request.at("cache")};
    const auto repeat = [this](compiler::Plan& plan) { Repeat(plan.run, repeats_); };
    backend_ = Must(backend::Open(options, {.edit_plan = repeat}));
    context_ = Must(backend_->CreateContext());
    queue_ = Must(backend_->CreateQueue(context_));

    const uint64_t memory_before = MemoryBytes("VmRSS:");
    const auto start = Clock::now();
    const std::vector<std::byte> file = ReadFile(request.at("model").get<std::string>());
    const SpanSource source(file);
    program_ =
        Must(backend_->LoadProgram(context_, {.target = Must(InferTarget(source)), .payload = source}));
    const double load_us = MicrosecondsSince(start);

    info_ = Must(backend_->DescribeProgram(program_));
    return {{"device", backend_->Description().name + ", " + backend_->Description().driver},
            {"load_ms", load_us / 1000},
            {"file_bytes", file.size()},
            {"host_bytes", MemoryBytes("VmHWM:") - memory_before},
            {"dispatches", info_.plan.dispatches.size() / repeats_},
            {"kernels_compiled", info_.kernels_compiled},
            {"arena_bytes", info_.plan.arena_bytes},
            {"peak_live_bytes", info_.plan.peak_live_bytes},
            {"constant_bytes", info_.plan.constant_bytes}};
  }

  Buffer Bind(const TensorInfo& tensor, AccessMode access) {
    const Buffer buffer = Must(backend_->AllocateBuffer(context_, {.bytes = tensor.bytes})).buffer;
    bindings_.push_back({static_cast<uint32_t>(bindings_.size()), buffer, {0, tensor.bytes}, access});
    return buffer;
  }

  // Runs once, and saves the last output.
  Json Run(const std::vector<std::string>& inputs, const std::string& output) {
    for (const TensorInfo& tensor : info_.model.inputs) {
      host_.push_back(ReadFile(inputs.at(bindings_.size())));
      Bind(tensor, AccessMode::kRead);
    }
    for (const TensorInfo& tensor : info_.model.outputs) {
      host_.emplace_back(tensor.bytes);
      Bind(tensor, AccessMode::kWrite);
    }
    Upload();
    Finish(Must(backend_->Submit(queue_, program_, bindings_)));
    Download();
    WriteFile(output, host_.back());
    return {{"dtype", Name(info_.model.outputs.back().dtype)}};
  }

  void Upload() {
    for (size_t i = 0; i < info_.model.inputs.size(); ++i)
      Must(backend_->WriteBuffer(bindings_[i].buffer, 0, SpanSource(host_[i])));
  }

  void Download() {
    for (size_t i = info_.model.inputs.size(); i < bindings_.size(); ++i) {
      SpanSink sink(host_[i]);
      Must(backend_->ReadBuffer(bindings_[i].buffer, 0, sink));
    }
  }

  void Finish(Event event) {
    if (Must(backend_->WaitEvent(event)).status != EventStatus::kComplete) Must(backend_->EventError(event));
    Must(backend_->DestroyEvent(event));
  }

  Json Time(double seconds, bool transfers) {
    std::vector<double> total_us;
    std::vector<double> submit_us;
    for (const auto begin = Clock::now(); total_us.empty() || MicrosecondsSince(begin) < seconds * 1e6;) {
      const auto start = Clock::now();
      if (transfers) Upload();
      const Event event = Must(backend_->Submit(queue_, program_, bindings_));
      const double submitted = MicrosecondsSince(start);
      Finish(event);
      if (transfers) Download();
      total_us.push_back(MicrosecondsSince(start));
      submit_us.push_back(submitted);
    }
    return {{"us", total_us}, {"submit_us", submit_us}};
  }

  // Each dispatch's shortest time in a few runs.
  Json Profile() {
    constexpr int kRuns = 5;
    const size_t dispatches = info_.plan.dispatches.size() / repeats_;
    std::map<size_t, uint64_t> nanoseconds;
    for (int run = 0; run < kRuns; ++run) {
      for (const DispatchTiming& timing : Must(backend_->Profile(queue_, program_, bindings_))) {
        uint64_t& shortest = nanoseconds.try_emplace(timing.dispatch % dispatches, UINT64_MAX).first->second;
        shortest = std::min(shortest, timing.duration_ns);
      }
    }
    Json rows = Json::array();
    for (const auto& [index, duration] : nanoseconds) {
      const DispatchSummary& dispatch = info_.plan.dispatches.at(index);
      const KernelSummary& kernel = info_.plan.kernels.at(dispatch.kernel);
      rows.push_back({{"kernel", dispatch.kernel},
                      {"family", kernel.family},
                      {"matrix_units", kernel.matrix_units},
                      {"label", dispatch.label},
                      {"workgroups", dispatch.workgroups},
                      {"work", dispatch.work},
                      {"us", static_cast<double>(duration) / 1000}});
    }
    return {{"profile", rows}};
  }

  std::unique_ptr<Backend> backend_;
  Context context_{};
  Queue queue_{};
  Program program_{};
  ProgramInfo info_;
  std::vector<BindingRef> bindings_;
  std::vector<std::vector<std::byte>> host_;  // For each binding.
  size_t repeats_ = 1;
};

}  // namespace
}  // namespace tosavk::bench

int main() try {
  using tosavk::bench::Json;
  tosavk::bench::Runner runner;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << runner.Answer(Json::parse(line)) << '\n';
    } catch (const std::runtime_error& error) {
      std::cout << Json{{"error", error.what()}} << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << "bench_runner: " << error.what() << '\n';
  return 1;
}
