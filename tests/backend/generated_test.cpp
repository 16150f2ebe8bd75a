// Graphs from the fuzzers' generator, run on wild integers. No oracle knows their results, but a guest
// must not get one that depends on memory that it did not write.
#include <algorithm>
#include <random>

#include "base/element_count.h"
#include "tests/backend/rig.h"
#include "tests/fuzz/generator.h"
#include "tosa/elements.h"
#include "tosa/verifier.h"

namespace tosavk::test {
namespace {

using Bytes = std::vector<std::byte>;

// Floats stay finite, or a NaN of their own would hide one that came from the poison.
Bytes RandomInput(const TensorInfo& input, std::mt19937& random) {
  if (IsFloat(input.dtype)) {
    std::vector<double> numbers(ElementCount(input.shape));
    for (double& number : numbers) number = static_cast<double>(random() % 64) / 32 - 0.25;
    return tosa::Pack(input.dtype, numbers);
  }
  Bytes bytes(input.bytes);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

// The bytes of all outputs, which start as `filler`. Empty if a limit ends the load or the run. A run that
// fails a check goes on to its end, and a guest can read what it wrote.
Bytes Outputs(const Rig& rig, const File& file, std::byte filler) {
  const Result<Program> program = rig->LoadProgram(rig.context, Artifact(SpanSource(file)));
  if (!program) {
    EXPECT_EQ(Outcome(program), "ResourceLimit") << program.error().message;
    return {};
  }
  const ProgramInfo info = Must(rig->DescribeProgram(*program));
  // Whole tiles count as work, so a fused plan can pass this test's low limit where the plain one does not.
  for (const std::string& fallback : info.fallbacks)
    EXPECT_TRUE(fallback.ends_with("(max_work)")) << fallback;

  std::mt19937 random(0);
  std::vector<Buffer> buffers;
  const auto add = [&](const Bytes& bytes) {
    Must(rig->WriteBuffer(buffers.emplace_back(rig.Allocate(bytes.size())), 0, SpanSource(bytes)));
  };
  for (const TensorInfo& input : info.model.inputs) add(RandomInput(input, random));
  for (const TensorInfo& output : info.model.outputs) add(Bytes(output.bytes, filler));

  Bytes outputs;
  const EventState state = rig.Finish(Must(rig.Submit(*program, buffers)));
  if (state != kComplete && state.error != ErrorCode::kInvalidArgument) {
    EXPECT_EQ(Name(state.error), "ResourceLimit");
  } else {
    outputs.push_back(std::byte{state == kComplete});
    // The kernels that would write a variable are then skipped, with all else that they compute.
    const bool skips = state != kComplete && !info.model.variables.empty();
    for (size_t slot = info.model.inputs.size(); const TensorInfo& output : info.model.outputs) {
      if (skips) break;
      outputs.resize(outputs.size() + output.bytes);
      SpanSink sink{std::span(outputs).last(output.bytes)};
      Must(rig->ReadBuffer(buffers[slot++], 0, sink));
    }
  }
  for (const Buffer buffer : buffers) Must(rig->FreeBuffer(buffer));
  Must(rig->UnloadProgram(*program));
  return outputs;
}

// Repeated indices race, so its result may differ between two runs.
bool Scatters(const tosa::Graph& graph) {
  return std::ranges::any_of(graph.blocks, [](const tosa::Block& block) {
    return std::ranges::count(block.operators, tosa::Op::kScatter, &tosa::Operator::op) > 0;
  });
}

struct Generated : testing::TestWithParam<int> {};

TEST_P(Generated, NoResultDependsOnUnwrittenMemoryAndGuardBandsHold) {
  constexpr const char* kMasks[] = {"", "all", "", "narrow-types"};
  BackendOptions options = TestOptions(kMasks[GetParam() % 4]);
  options.program_limits = {.max_work = 1 << 27, .max_memory_bytes = 1 << 25, .max_loop_iterations = 3};
  options.object_limits.max_buffer_bytes = 1 << 22;
  const Rig plain(options);
  options.poison = true;
  const Rig poisoned(options);

  std::mt19937 random(GetParam());
  for (int left = FullLane() ? 60 : 1; left > 0;) {
    std::vector<uint8_t> choices(8 + random() % 56);
    for (uint8_t& choice : choices) choice = static_cast<uint8_t>(random());
    const std::optional<tosa::Graph> graph = fuzz::Generate(choices);
    if (!graph || !tosa::Verify(*graph, {}).empty()) continue;
    SCOPED_TRACE(testing::PrintToString(std::vector<int>(choices.begin(), choices.end())));
    const File file = FileOf(*graph);
    const Bytes first = Outputs(plain, file, std::byte{0}), second = Outputs(poisoned, file, std::byte{0xff});
    if (first.empty() || second.empty()) continue;
    EXPECT_TRUE(first == second || Scatters(*graph));
    --left;
  }
}

// In parts, so that GTEST_TOTAL_SHARDS can spread them.
INSTANTIATE_TEST_SUITE_P(Seeds, Generated, testing::Range(0, 16));

}  // namespace
}  // namespace tosavk::test
