#include "tests/kernels/runner.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <map>
#include <random>

#include "base/shape_env.h"
#include "bench/must.h"
#include "tosa/elements.h"
#include "vulkan/runtime.h"

namespace tosavk::compiler {
namespace {

using bench::Must;

// Devices close before main returns, so that what validation reports at teardown fails the run.
class Devices : public testing::Environment {
 public:
  vulkan::Device& Without(std::string_view without) {
    auto& device = devices_[std::string(without)];
    if (!device) {
      const char *name = std::getenv("TOSAVK_DEVICE"), *validation = std::getenv("TOSAVK_TEST_VALIDATION");
      const BackendOptions options{
          .device = name ? name : "auto",
          .allow_software = true,
          .validation = !validation || std::string_view(validation) != "0",
          .on_validation_message = [](std::string_view message) { ADD_FAILURE() << message; }};
      device = Must(vulkan::OpenDevice(options, Must(ParseFeatureMask(without))));
    }
    return *device;
  }

  void TearDown() override { devices_.clear(); }

 private:
  std::map<std::string, std::unique_ptr<vulkan::Device>> devices_;
};

Devices& devices = *static_cast<Devices*>(testing::AddGlobalTestEnvironment(new Devices));

Outcome RunOnce(vulkan::Device& device, vulkan::Executable& executable, const tosa::Graph& graph,
                const std::vector<Numbers>& inputs, const std::vector<uint64_t>& arenas = {}) {
  std::vector<std::unique_ptr<vulkan::Memory>> memory;
  std::vector<vulkan::Binding> bindings;
  const auto bind = [&](const std::vector<std::byte>& data) {
    memory.push_back(Must(device.Allocate(data.size(), kTensorAlignment, MemoryDomain::kDevice)));
    bindings.push_back({memory.back().get()});
    Must(memory.back()->Write(0, data.size(), SpanSource(data)));
  };
  const auto bytes = [&](tosa::ValueId id) {
    return StorageBytes(graph.values[id].type, tosa::Count(graph.values[id].shape).Pin());
  };
  const tosa::Block& entry = graph.blocks[0];
  for (size_t i = 0; i < inputs.size(); ++i) bind(tosa::Pack(graph.values[entry.inputs[i]].type, inputs[i]));
  for (const tosa::ValueId id : entry.outputs) bind(std::vector(bytes(id), std::byte{0xff}));
  for (const uint64_t size : arenas) bind(std::vector(size, std::byte{0xff}));
  const auto run = Must(executable.Submit(bindings, vulkan::kNever)).run;
  if (Must(run->Wait(vulkan::kNever)).status != EventStatus::kComplete) return {run->Cause().message};

  Outcome outcome;
  for (const tosa::ValueId id : entry.outputs) {
    std::vector<std::byte> data(bytes(id));
    SpanSink sink(data);
    Must(memory[inputs.size() + outcome.outputs.size()]->Read(0, data.size(), sink));
    outcome.outputs.push_back(
        tosa::Unpack(graph.values[id].type, data, tosa::Count(graph.values[id].shape).Pin()));
  }
  return outcome;
}

DeviceCaps CapsOf(const Setup& setup) {
  DeviceCaps caps = CapsWithout(setup.without);
  if (setup.lower_limits) setup.lower_limits(caps);
  return caps;
}

std::unique_ptr<vulkan::Executable> Load(const tosa::Graph& graph, const Setup& setup) {
  Plan plan = Must(Compile(graph, CapsOf(setup), setup.options));
  if (setup.edit_plan) setup.edit_plan(plan);
  Must(CheckPlan(plan, CapsOf(setup)));
  auto executable = Must(devices.Without(setup.without)
                             .Prepare(std::move(plan), {.max_loop_iterations = 1000,
                                                        .poison = setup.options.poison,
                                                        .binds_arenas = graph.env != nullptr}));
  Must(executable->Initialize());
  return executable;
}

}  // namespace

const DeviceCaps& CapsWithout(std::string_view without) { return devices.Without(without).Caps(); }

double RelativeError(const Numbers& got, const Numbers& expected) {
  double error = 0, size = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    error += std::pow(got[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

Numbers RandomNumbers(DType type, int64_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> uniform(-1, 1);
  const double scale = IsFloat(type) ? 1 : type == DType::kInt16 ? 32767 : 127;
  Numbers numbers(count);
  for (double& number : numbers) number = tosa::Decode(type, tosa::Encode(type, scale * uniform(random)));
  return numbers;
}

std::vector<Numbers> RandomInputs(const tosa::Graph& graph) {
  std::vector<Numbers> inputs;
  for (const tosa::ValueId id : graph.blocks[0].inputs)
    inputs.push_back(
        RandomNumbers(graph.values[id].type, tosa::Count(graph.values[id].shape).Pin(), inputs.size()));
  return inputs;
}

std::vector<Outcome> RunInTurn(const tosa::Graph& graph, const std::vector<std::vector<Numbers>>& runs,
                               const Setup& setup) {
  const auto executable = Load(graph, setup);
  std::vector<Outcome> outcomes;
  for (const std::vector<Numbers>& inputs : runs)
    outcomes.push_back(RunOnce(devices.Without(setup.without), *executable, graph, inputs));
  return outcomes;
}

std::vector<Outcome> RunAtShapes(const tosa::Graph& graph, const std::vector<ShapedRun>& runs,
                                 const Setup& setup) {
  const auto executable = Load(graph, setup);
  std::vector<Outcome> outcomes;
  for (const auto& [dimensions, fixed, inputs] : runs) {
    const std::optional<SizeValues> values = graph.env->Bind(dimensions);
    if (!values) {
      outcomes.push_back({kNotInClass});
      continue;
    }
    Plan plan = Must(Evaluate(*executable->plan().symbolic, *values));
    Must(CheckPlan(plan, CapsOf(setup)));
    std::vector<uint64_t> arenas;
    for (const Buffer& buffer : plan.buffers) {
      if (buffer.role == Buffer::Role::kArena) arenas.push_back(buffer.bytes);
    }
    Must(executable->Reset());
    outcomes.push_back(RunOnce(devices.Without(setup.without), *executable->Specialize(std::move(plan), 1),
                               fixed, inputs, arenas));
  }
  return outcomes;
}

std::vector<Numbers> RunGraph(const tosa::Graph& graph, const std::vector<Numbers>& inputs,
                              const Setup& setup) {
  Outcome outcome = std::move(RunInTurn(graph, {inputs}, setup)[0]);
  if (!outcome.error.empty()) throw std::runtime_error(outcome.error);
  return std::move(outcome.outputs);
}

}  // namespace tosavk::compiler
