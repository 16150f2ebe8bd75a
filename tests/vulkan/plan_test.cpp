// The Vulkan layer alone, on plans written by hand.

#include "base/result.h"
#include "tests/vulkan/support/harness.h"
#include "tests/vulkan/support/shim.h"
#include "vulkan/glsl.h"
#include "vulkan/layouts.h"
#include "vulkan/self_check.h"

namespace tosavk::vulkan {
namespace {

using compiler::Plan;
using compiler::Range;
using test::Must;
using Role = compiler::Buffer::Role;
using Words = std::vector<uint32_t>;

constexpr uint32_t kWords = 4;
constexpr uint64_t kBytes = kWords * 4;
constexpr Range kIn{0, 0, kBytes}, kOut{1, 0, kBytes}, kFirst{2, 0, kBytes}, kSecond{2, 2 * kBytes, kBytes};

// The parameter is the mask, and so the form in which kernels reach tensors.
class Plans : public testing::TestWithParam<const char*> {
 protected:
  void Open() {
    const auto mask = Must(compiler::ParseFeatureMask(GetParam()));
    device_ = Must(OpenDevice(test::TestOptions(), mask, seams_));
  }

  // Adds a dispatch in which invocation i runs `statement` on X(i) and Y(i).
  void Add(compiler::Block& block, const Range& x, const Range& y, std::string_view statement,
           uint64_t work = 1) {
    const bool addresses = device_->Caps().addresses;
    std::string source = "#version 450\n";
    if (addresses)
      source +=
          "#extension GL_EXT_buffer_reference : require\n#extension GL_EXT_buffer_reference_uvec2 : "
          "require\n";
    source +=
        "layout(local_size_x = 4) in;\nlayout(push_constant) uniform P { uint a, b; uvec2 arguments[15]; "
        "};\n";
    if (addresses)
      source +=
          "layout(buffer_reference, buffer_reference_align = 4) buffer T { uint at[]; };\n"
          "layout(buffer_reference, buffer_reference_align = 8) buffer Slot { uvec2 address; };\n";
    for (const int n : {0, 1}) {
      const char name = "XY"[n];
      source += !addresses ? Format(
                                 "layout(binding = {1}) buffer B{0} {{ uint at{0}[]; }};\n"
                                 "#define {0}(i) at{0}[arguments[{1}].x / 4 + (i)]\n",
                                 name, n)
                : (n ? y : x).buffer < 2
                    ? Format("#define {}(i) T(Slot(arguments[{}]).address).at[i]\n", name, n)
                    : Format("#define {}(i) T(arguments[{}]).at[i]\n", name, n);
    }
    source += Format("void main() {{ const uint i = gl_LocalInvocationIndex; {}; }}", statement);
    block.dispatches.push_back({.kernel = static_cast<uint32_t>(plan_.kernels.size()),
                                .arguments = {{x, false, 0}, {y, true, 1}},
                                .end_group = 1,
                                .grid_x = 1,
                                .grid_y = 1,
                                .barrier = true,
                                .work = work});
    plan_.kernels.push_back(
        {.family = "test", .source = source, .invocations = 4, .bindings = addresses ? 0u : 2u});
  }

  // Leaves the output in `output_`.
  EventState Run(const Words& input, bool poison = false) {
    const auto executable = Must(device_->Prepare(plan_, {.max_loop_iterations = 100, .poison = poison}));
    Must(executable->Initialize());
    const auto in = Must(device_->Allocate(48 + kBytes, 16, MemoryDomain::kHost));
    const auto out = Must(device_->Allocate(16 + kBytes, 16, MemoryDomain::kHost));
    Must(in->Write(48, kBytes, SpanSource(std::as_bytes(std::span(input)))));
    const Binding bindings[] = {{in.get(), 48}, {out.get(), 16}};
    submits_ = shim_.Count("vkQueueSubmit");
    const EventState state = Must(Must(executable->Submit(bindings, kNever)).run->Wait(kNever));
    submits_ = shim_.Count("vkQueueSubmit") - submits_;
    SpanSink sink(std::as_writable_bytes(std::span(output_)));
    Must(out->Read(16, kBytes, sink));
    return state;
  }

  test::Shim shim_;
  Seams seams_ = shim_.seams();
  std::unique_ptr<Device> device_;
  Plan plan_{.buffers = {{Role::kInput, kBytes}, {Role::kOutput, kBytes}, {Role::kArena, 3 * kBytes}},
             .guards = {{2, kBytes, kBytes}}};
  Words output_ = Words(kWords);
  size_t submits_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Forms, Plans, testing::Values("", "all"));

TEST_P(Plans, UploadsAreFoldedOnceAtLoad) {
  Open();
  const Words constant = {10, 20, 30, 40};
  plan_.buffers.insert(plan_.buffers.end(), {{Role::kLoadOnly, kBytes}, {Role::kResident, kBytes}});
  plan_.uploads = {{{3, 0, kBytes}, std::as_bytes(std::span(constant))}};
  Add(plan_.load, {3, 0, kBytes}, {4, 0, kBytes}, "Y(i) = X(i) + 1");
  Add(plan_.run, {4, 0, kBytes}, kOut, "Y(i) = X(i)");
  Add(plan_.run, kIn, kOut, "Y(i) *= X(i)");
  EXPECT_EQ(Run({1, 2, 3, 4}).status, EventStatus::kComplete);
  EXPECT_EQ(output_, (Words{11, 42, 93, 164}));
  EXPECT_EQ(submits_, 1u);
}

TEST_P(Plans, LongWorkIsCutIntoSubmissions) {
  seams_.edit_caps = [](compiler::DeviceCaps& caps) { caps.max_submit_work = 10; };
  Open();
  Add(plan_.run, kIn, kFirst, "Y(i) = X(i) + 1", 6);
  Add(plan_.run, kFirst, kSecond, "Y(i) = X(i) * 2", 4);
  Add(plan_.run, kSecond, kOut, "Y(i) = X(i) + 3", 1);
  Run({1, 2, 3, 4});
  EXPECT_EQ(output_, (Words{7, 9, 11, 13}));
  EXPECT_EQ(submits_, 2u);
}

TEST_P(Plans, ALoopIteratesInBatchesUpToItsLimit) {
  Open();
  Add(plan_.run, kIn, kFirst, "Y(i) = X(i); ");
  plan_.run.loops.push_back({.position = 1, .active = kFirst});
  Add(plan_.run.loops[0].body, kFirst, kFirst,
      "if (i == 0 && X(0) != 0) { Y(0) = X(0) - 1; Y(1) = X(1) + 2; }");
  Add(plan_.run, kFirst, kOut, "Y(i) = X(i)");
  EXPECT_EQ(Run({101, 0, 7, 7}).status, EventStatus::kComplete);
  EXPECT_EQ(output_, (Words{0, 202, 7, 7}));
  EXPECT_LT(submits_, 12u);
  EXPECT_EQ(Run({102, 0, 7, 7}), (EventState{EventStatus::kFailed, ErrorCode::kResourceLimit}));
}

TEST_P(Plans, PoisonShowsAnUnwrittenReadAndAStrayWrite) {
  Open();
  Add(plan_.run, kFirst, kOut, "Y(i) = X(i)");
  Run({0, 0, 0, 0});
  EXPECT_EQ(output_, Words(kWords, 0));
  EXPECT_EQ(Run({0, 0, 0, 0}, /*poison=*/true).status, EventStatus::kComplete);
  EXPECT_EQ(output_, Words(kWords, UINT32_MAX));

  Add(plan_.run, kIn, kFirst, "Y(i + 1) = X(i)");
  EXPECT_EQ(Run({0, 0, 0, 0}, /*poison=*/true), (EventState{EventStatus::kFailed, ErrorCode::kOutOfBounds}));
}

TEST_P(Plans, AShaderLoopIteratesAsOftenAsTheCapsPromise) {
  Open();
  const uint32_t iterations = std::min(device_->Caps().max_shader_iterations - 8, 1'000'000u);
  Add(plan_.run, kIn, kOut, "uint h = 1; for (uint n = X(i); n > 0; --n) h = h * 3 + n; Y(i) = h");
  Run(Words(kWords, iterations));
  uint32_t hash = 1;
  for (uint32_t n = iterations; n > 0; --n) hash = hash * 3 + n;
  EXPECT_EQ(output_, Words(kWords, hash));
}

TEST_P(Plans, EveryRunEndsWithABarrierToTheHost) {
  bool to_host = false;
  REPLACE(shim_, vkCmdPipelineBarrier,
          [&](auto real, auto commands, auto from, auto to, auto flags, auto count, auto* barriers,
              auto... rest) {
            to_host = (to & VK_PIPELINE_STAGE_HOST_BIT) &&
                      (barriers->srcAccessMask & VK_ACCESS_SHADER_WRITE_BIT) &&
                      (barriers->dstAccessMask & VK_ACCESS_HOST_READ_BIT);
            real(commands, from, to, flags, count, barriers, rest...);
          });
  REPLACE(shim_, vkCmdDispatch, [&](auto real, auto... arguments) { to_host = false, real(arguments...); });
  REPLACE(shim_, vkEndCommandBuffer, [&](auto real, auto commands) {
    EXPECT_TRUE(std::exchange(to_host, false));
    return real(commands);
  });
  Open();
  const size_t at_open = shim_.Count("vkCmdPipelineBarrier");
  Add(plan_.run, kIn, kFirst, "Y(i) = X(i)");
  Add(plan_.run, kIn, kSecond, "Y(i) = X(i)");
  plan_.run.dispatches.back().barrier = false;
  Add(plan_.run, kFirst, kOut, "Y(i) = X(i)");
  Run({1, 2, 3, 4});
  // One after clearing the arena, one where the plan asks, and the last.
  EXPECT_EQ(shim_.Count("vkCmdPipelineBarrier") - at_open, 3u);
}

TEST_P(Plans, ABadKernelGivesTheCompilersLog) {
  Open();
  Add(plan_.run, kIn, kOut, "Y(i) = no_such_name");
  const Error error = device_->Prepare(plan_, {}).error();
  EXPECT_EQ(error.external_domain, kGlslDomain);
  EXPECT_TRUE(error.message.contains("no_such_name") && !error.message.contains('\n')) << error.message;
}

TEST(Glsl, TheValidatorSeesWhatTheCompilerLetsThrough) {
  const compiler::Kernel kernel{.source = R"(#version 450
#extension GL_EXT_spirv_intrinsics : require
spirv_instruction(id = 128) float IntegerAdd(float a, float b);
layout(binding = 0) buffer B { float x; };
void main() { x = IntegerAdd(x, x); })"};
  EXPECT_TRUE(CompileGlsl(kernel, false));
  EXPECT_FALSE(CompileGlsl(kernel, true));
}

// Every driver that we have run has a layout that fits.
TEST(MatrixLayouts, AreFoundOnThisDeviceAndAgainByAnotherProbe) {
  const auto device = Must(OpenDevice(test::TestOptions(), {}));
  if (device->Caps().matrices.empty()) GTEST_SKIP() << "no matrix units";
  for (const compiler::MatrixShape& shape : device->Caps().matrices) EXPECT_TRUE(shape.lanes.IsKnown());
  EXPECT_EQ(Must(ProbeLayouts(*device)), device->Caps().matrices);
}

TEST(SelfCheck, PassesOnThisDeviceAndNoticesAWrongAnswer) {
  const auto device = Must(OpenDevice(test::TestOptions(), {}));
  const Seams corrupt{.edit_self_check = [](Plan& plan) {
    std::string& source = plan.kernels[0].source;
    source.insert(source.rfind('}'), "y[5] = 12345;");
  }};
  const compiler::DeviceCaps& caps = device->Caps();
  for (const auto& [path, offered] : {std::pair{FastPath::kSubgroups, caps.subgroup_size != 0},
                                      {FastPath::kMatrix, !caps.matrices.empty()},
                                      {FastPath::kInt8Dot, caps.int8_dot}}) {
    if (!offered) continue;
    SCOPED_TRACE(static_cast<int>(path));
    const std::optional<KnownAnswer> check = FeatureCheck(caps, path);
    if (!check) FAIL() << "no check";
    EXPECT_EQ(Must(FirstFailure(*device, {*check}, {})), std::nullopt);
    EXPECT_EQ(Must(FirstFailure(*device, {*check}, corrupt)), path);
  }
}

}  // namespace
}  // namespace tosavk::vulkan
