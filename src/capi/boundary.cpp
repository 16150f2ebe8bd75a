#include "capi/boundary.h"

namespace tosavk::capi {
namespace {

thread_local Error last_error{};

Result<> FromCallback(tosavk_status status, std::string_view callback, uint64_t offset) {
  if (status == TOSAVK_OK) return {};
  const bool known = status <= TOSAVK_PERMISSION_DENIED;
  Error error = Fail(known ? static_cast<ErrorCode>(status) : ErrorCode::kExternal,
                     "the caller's {} gave status {} at offset {}", callback, status, offset)
                    .error();
  error.external_code = known ? 0 : status;
  return std::unexpected(std::move(error));
}

}  // namespace

tosavk_status Record(Error error) noexcept {
  last_error = std::move(error);
  return static_cast<tosavk_status>(last_error.code);
}

Result<> CheckStruct(const void* pointer, size_t size, std::string_view name) {
  const size_t given = *TRY(NotNull(static_cast<const size_t*>(pointer), name));
  if (given == size) return {};
  return Fail(ErrorCode::kInvalidArgument,
              "the struct_size of {} is {}, not {}; set it to the struct's sizeof, and build against the "
              "tosavk.h of release {}",
              name, given, size, TOSAVK_VERSION);
}

Result<Source> Source::From(const tosavk_source* given, std::string_view name) {
  const tosavk_source source = TRY(Input(given, name));
  if (source.data || source.read_at || source.size == 0) return Source(source);
  return Fail(ErrorCode::kInvalidArgument, "{} has neither data nor read_at", name);
}

Result<> Source::ReadAt(uint64_t offset, std::span<std::byte> out) const {
  if (out.empty()) return {};
  if (source_.data)
    return SpanSource({static_cast<const std::byte*>(source_.data), Size()}).ReadAt(offset, out);
  return FromCallback(source_.read_at(source_.user, offset, out.data(), out.size()), "read_at", offset);
}

Result<Sink> Sink::From(const tosavk_sink* given) {
  const tosavk_sink sink = TRY(Input(given, "sink"));
  if (sink.data || sink.write_at || sink.size == 0) return Sink(sink);
  return Fail(ErrorCode::kInvalidArgument, "sink has neither data nor write_at");
}

Result<> Sink::WriteAt(uint64_t offset, std::span<const std::byte> data) {
  if (data.empty()) return {};
  if (sink_.data) return SpanSink({static_cast<std::byte*>(sink_.data), Size()}).WriteAt(offset, data);
  return FromCallback(sink_.write_at(sink_.user, offset, data.data(), data.size()), "write_at", offset);
}

}  // namespace tosavk::capi

const char* tosavk_version(void) { return TOSAVK_VERSION; }
const char* tosavk_last_error_message(void) { return tosavk::capi::last_error.message.c_str(); }
uint32_t tosavk_last_error_external_domain(void) { return tosavk::capi::last_error.external_domain; }
int64_t tosavk_last_error_external_code(void) { return tosavk::capi::last_error.external_code; }
void tosavk_clear_last_error(void) { tosavk::capi::last_error = {}; }
