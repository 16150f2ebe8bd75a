// What the C boundary adds to the contract: pointers, struct sizes, callbacks and the last error.
#include <gmock/gmock.h>

#include <array>
#include <cstring>
#include <thread>

#include "base/os/process.h"
#include "tosa/builder.h"
#include "tosa/writer.h"
#include "tosavk/tosavk.h"

namespace tosavk {
namespace {

using testing::HasSubstr;
using Floats = std::array<float, 4>;

// Adds its input to a variable that starts at ten.
std::vector<std::byte> RunningSum() {
  tosa::Builder b;
  const uint32_t total = b.AddVariable("total", DType::kFp32, {2, 2}, {10});
  const tosa::ValueId sum = b(tosa::Op::kAdd, {b.ReadVariable(total), b.Input(DType::kFp32, {2, 2}, "x")});
  b.WriteVariable(total, sum);
  return tosa::Write(b.Finish({sum}));
}

tosavk_source Segmented(const void* data, uint64_t size) {
  const auto read_at = [](void* user, uint64_t offset, void* out, size_t bytes) -> tosavk_status {
    std::memcpy(out, static_cast<char*>(user) + offset, bytes);
    return TOSAVK_OK;
  };
  return {sizeof(tosavk_source), size, nullptr, read_at, const_cast<void*>(data)};
}

MATCHER_P(Rejected, status, "") { return arg.status == status && arg.indeterminate == 0; }
MATCHER(Done, "") { return arg.status == TOSAVK_OK && arg.indeterminate == 0; }

#define ASSERT_OK(call) ASSERT_EQ(call, TOSAVK_OK) << tosavk_last_error_message()

class CApi : public testing::Test {
 protected:
  void SetUp() override {
    const uint32_t validation = os::Environment("TOSAVK_TEST_VALIDATION") == "0" ? 0 : TOSAVK_OPEN_VALIDATION;
    const tosavk_options options{
        .struct_size = sizeof options,
        .flags = TOSAVK_OPEN_ALLOW_SOFTWARE | validation | TOSAVK_OPEN_GATE_SUBMISSIONS,
        .on_validation_message = [](void*, const char* message) { ADD_FAILURE() << message; },
        .max_contexts = 3};
    ASSERT_OK(tosavk_open(&options, &backend_));
    ASSERT_OK(tosavk_create_context(backend_, 0, &context_));
    ASSERT_OK(tosavk_create_queue(backend_, context_, 0, &queue_));
    for (tosavk_binding& binding : bindings_) {
      ASSERT_OK(tosavk_allocate_buffer(backend_, context_, &desc_, &binding.buffer, nullptr));
    }
  }
  void TearDown() override { tosavk_close(backend_); }

  void Load(const std::vector<std::byte>& file = RunningSum()) {
    const tosavk_source payload = Segmented(file.data(), file.size());
    tosavk_artifact artifact{sizeof artifact, &payload, UINT64_MAX, {}, TOSAVK_FORMAT_TOSA};
    ASSERT_OK(tosavk_infer_target(&payload, &artifact.target));
    ASSERT_OK(tosavk_load_program(backend_, context_, &artifact, &program_));
  }

  tosavk_outcome Submit(size_t count = 2) {
    return tosavk_submit(backend_, queue_, program_, bindings_, count, 0, &event_);
  }

  void FinishWith(const Floats& expected) {
    tosavk_event_state state{sizeof state};
    ASSERT_OK(tosavk_open_gate(backend_, event_));
    ASSERT_OK(tosavk_wait_event(backend_, event_, 0, &state));
    EXPECT_EQ(state.state, TOSAVK_EVENT_COMPLETE);
    ASSERT_OK(tosavk_event_error(backend_, event_));
    EXPECT_THAT(tosavk_destroy_event(backend_, event_), Done());
    Floats result{};
    const tosavk_sink sink{sizeof sink, sizeof result, result.data()};
    ASSERT_OK(tosavk_read_buffer(backend_, bindings_[1].buffer, 0, &sink));
    EXPECT_EQ(result, expected);
  }

  tosavk_backend* backend_ = nullptr;
  tosavk_context context_ = 0;
  tosavk_queue queue_ = 0;
  tosavk_program program_ = 0;
  tosavk_event event_ = 0;
  tosavk_buffer_desc desc_{sizeof desc_, sizeof(Floats), 16, TOSAVK_DOMAIN_HOST, 0x1f};
  tosavk_binding bindings_[2] = {{0, TOSAVK_ACCESS_READ, 0, 0, sizeof(Floats)},
                                 {1, TOSAVK_ACCESS_WRITE, 0, 0, sizeof(Floats)}};
};

TEST_F(CApi, RunsAWholeLifeCycle) {
  ASSERT_NO_FATAL_FAILURE(Load());
  const Floats input = {1, 2, 3, 4};
  const tosavk_source source = Segmented(input.data(), sizeof input);
  ASSERT_OK(tosavk_write_buffer(backend_, bindings_[0].buffer, 0, &source));

  ASSERT_THAT(Submit(), Done());
  tosavk_event_state state{sizeof state, TOSAVK_EVENT_FAILED};
  ASSERT_OK(tosavk_poll_event(backend_, event_, &state));
  EXPECT_EQ(state.state, TOSAVK_EVENT_PENDING);
  EXPECT_THAT(tosavk_destroy_event(backend_, event_), Rejected(TOSAVK_BUSY));
  EXPECT_EQ(tosavk_cancel_event(backend_, event_), TOSAVK_UNSUPPORTED);
  tosavk_resource_counts counts{sizeof counts};
  ASSERT_OK(tosavk_get_resource_counts(backend_, &counts));
  EXPECT_THAT(counts, testing::FieldsAre(sizeof counts, 1, 2, 1, 1, 1));
  FinishWith({11, 12, 13, 14});
  ASSERT_THAT(Submit(), Done());
  FinishWith({12, 14, 16, 18});
  ASSERT_OK(tosavk_reset_variables(backend_, program_));
  ASSERT_THAT(Submit(), Done());
  FinishWith({11, 12, 13, 14});

  tosavk_path_counters paths{sizeof paths};
  ASSERT_OK(tosavk_get_path_counters(backend_, &paths));
  EXPECT_THAT(paths, testing::FieldsAre(sizeof paths, 6, 0, 0, 0, 4 * sizeof(Floats)));
  for (const tosavk_binding& binding : bindings_)
    EXPECT_THAT(tosavk_free_buffer(backend_, binding.buffer), Done());
  EXPECT_THAT(tosavk_unload_program(backend_, program_), Done());
  EXPECT_THAT(tosavk_destroy_queue(backend_, queue_), Done());
  EXPECT_THAT(tosavk_destroy_context(backend_, context_), Done());
  EXPECT_THAT(tosavk_destroy_context(backend_, context_), Rejected(TOSAVK_INVALID_ARGUMENT));
}

TEST_F(CApi, ADivisionByZeroFailsItsEvent) {
  tosa::Builder b;
  const tosa::ValueId x = b.Input(DType::kInt32, {2, 2});
  Load(tosa::Write(b.Finish({b(tosa::Op::kIntDiv, {x, x})})));
  ASSERT_THAT(Submit(), Done());  // A new buffer holds zeros.
  tosavk_event_state state{sizeof state};
  ASSERT_OK(tosavk_open_gate(backend_, event_));
  ASSERT_OK(tosavk_wait_event(backend_, event_, 0, &state));
  EXPECT_EQ(state.state, TOSAVK_EVENT_FAILED);
  EXPECT_EQ(state.error, TOSAVK_INVALID_ARGUMENT);
  EXPECT_EQ(tosavk_event_error(backend_, event_), TOSAVK_INVALID_ARGUMENT);
  EXPECT_THAT(tosavk_last_error_message(), HasSubstr("integer division by zero"));
}

TEST_F(CApi, DescribesTheDeviceAndTheModel) {
  tosavk_device_info info{sizeof info};
  tosavk_device_description description{sizeof description};
  ASSERT_OK(tosavk_get_device_info(backend_, &info));
  ASSERT_OK(tosavk_describe_device(backend_, &description));
  EXPECT_EQ(info.max_contexts, 3);
  std::vector<std::string> names;
  const auto visit = [](void* user, const tosavk_device_description* device) {
    static_cast<std::vector<std::string>*>(user)->emplace_back(device->name);
  };
  ASSERT_OK(tosavk_list_devices(visit, &names));
  EXPECT_THAT(names, testing::Contains(description.name));

  ASSERT_NO_FATAL_FAILURE(Load());
  tosavk_model* model = nullptr;
  tosavk_model_info summary{sizeof summary};
  tosavk_tensor_info tensor{sizeof tensor};
  tosavk_target target{};
  ASSERT_OK(tosavk_describe_program(backend_, program_, &model));
  ASSERT_OK(tosavk_model_get_info(model, &summary));
  ASSERT_OK(tosavk_parse_target("TOSA-1.0+FP+variable+8k", &target));
  EXPECT_THAT(target.words, testing::ElementsAre(0x544f5341, 1, 1, 0, 0, 2, 1, 0x40, 0, 0, 0, 0));
  EXPECT_THAT(summary.target.words, testing::ElementsAreArray(target.words));
  ASSERT_OK(tosavk_model_get_tensor(model, 0, &tensor));
  EXPECT_THAT(tensor, testing::FieldsAre(sizeof tensor, testing::StrEq("x"), testing::Pointee(2), 2,
                                         TOSAVK_DTYPE_FP32, sizeof(Floats)));
  EXPECT_EQ(tosavk_model_get_tensor(model, 2, &tensor), TOSAVK_OUT_OF_BOUNDS);
  tosavk_model_destroy(model);
}

TEST_F(CApi, RefusesWhatOnlyCCanSay) {
  EXPECT_EQ(tosavk_create_context(nullptr, 0, &context_), TOSAVK_INVALID_ARGUMENT);
  EXPECT_EQ(tosavk_create_context(backend_, 0, nullptr), TOSAVK_INVALID_ARGUMENT);
  EXPECT_STREQ(tosavk_last_error_message(), "context is null");
  const tosavk_source empty{sizeof empty, 4};
  EXPECT_EQ(tosavk_write_buffer(backend_, bindings_[0].buffer, 0, &empty), TOSAVK_INVALID_ARGUMENT);

  tosavk_buffer buffer = 0;
  tosavk_buffer_info unsized{};
  EXPECT_EQ(tosavk_allocate_buffer(backend_, context_, &desc_, &buffer, &unsized), TOSAVK_INVALID_ARGUMENT);
  EXPECT_THAT(tosavk_last_error_message(), HasSubstr("struct_size"));
  desc_.domain += 256;
  EXPECT_EQ(tosavk_allocate_buffer(backend_, context_, &desc_, &buffer, nullptr), TOSAVK_INVALID_ARGUMENT);
  tosavk_resource_counts counts{sizeof counts};
  ASSERT_OK(tosavk_get_resource_counts(backend_, &counts));
  EXPECT_THAT(counts, testing::FieldsAre(sizeof counts, 1, 2, 0, 1, 0));

  ASSERT_NO_FATAL_FAILURE(Load());
  EXPECT_THAT(Submit(SIZE_MAX), Rejected(TOSAVK_RESOURCE_LIMIT));
  bindings_[0].access += 256;
  EXPECT_THAT(Submit(), Rejected(TOSAVK_INVALID_ARGUMENT));
  EXPECT_EQ(event_, 0);
}

TEST_F(CApi, RefusesAStructOfAnotherSize) {
  for (const size_t size : {sizeof desc_ - 8, sizeof desc_ + 8}) {
    tosavk_buffer_desc desc = desc_;
    tosavk_buffer_info info{size};
    desc.struct_size = size;
    tosavk_buffer buffer = 0;
    EXPECT_EQ(tosavk_allocate_buffer(backend_, context_, &desc, &buffer, nullptr), TOSAVK_INVALID_ARGUMENT);
    EXPECT_THAT(tosavk_last_error_message(), HasSubstr("is " + std::to_string(size) + ", not 32"));
    EXPECT_EQ(tosavk_allocate_buffer(backend_, context_, &desc_, &buffer, &info), TOSAVK_INVALID_ARGUMENT);
    EXPECT_EQ(buffer, 0);
    EXPECT_EQ(info.allocation_bytes, 0);
  }
}

TEST_F(CApi, RefusesAReservedField) {
  const tosavk_artifact artifact{.struct_size = sizeof artifact, .reserved = 1};
  EXPECT_EQ(tosavk_load_program(backend_, context_, &artifact, &program_), TOSAVK_UNSUPPORTED);
}

TEST_F(CApi, PassesOnTheFailureOfACallback) {
  const tosavk_source source{sizeof source, 4, nullptr,
                             [](void*, uint64_t, void*, size_t) -> tosavk_status { return TOSAVK_BUSY; }};
  const tosavk_sink sink{sizeof sink, 4, nullptr,
                         [](void*, uint64_t, const void*, size_t) -> tosavk_status { return 1234; }};
  EXPECT_EQ(tosavk_write_buffer(backend_, bindings_[0].buffer, 0, &source), TOSAVK_BUSY);
  EXPECT_EQ(tosavk_read_buffer(backend_, bindings_[0].buffer, 0, &sink), TOSAVK_EXTERNAL);
  EXPECT_EQ(tosavk_last_error_external_code(), 1234);
}

TEST(CApiErrors, BelongToTheirThread) {
  tosavk_target target;
  EXPECT_EQ(tosavk_parse_target("TOSA-1.0+FP+mine", &target), TOSAVK_INVALID_ARGUMENT);
  std::thread([&] {
    EXPECT_STREQ(tosavk_last_error_message(), "");
    EXPECT_EQ(tosavk_parse_target("TOSA-1.0+FP+theirs", &target), TOSAVK_INVALID_ARGUMENT);
  }).join();
  EXPECT_THAT(tosavk_last_error_message(), HasSubstr("mine"));
}

}  // namespace
}  // namespace tosavk
