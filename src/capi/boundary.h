// What every C entry point does: catch, check pointers and sizes, and record the error.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "base/guard.h"
#include "base/result.h"
#include "tosavk/backend.h"
#include "tosavk/tosavk.h"

// A tosavk_backend is a tosavk::Backend and a tosavk_model is a tosavk::ModelInfo, under other names.
namespace tosavk::capi {

// Makes `error` this thread's last.
tosavk_status Record(Error error) noexcept;

template <typename Body>
tosavk_status Call(Body body) noexcept {
  Result<> result = Guard(body);
  if (result) return TOSAVK_OK;
  return Record(std::move(result).error());
}

template <typename T>
Result<T*> NotNull(T* pointer, std::string_view name) {
  if (!pointer) return Fail(ErrorCode::kInvalidArgument, "{} is null", name);
  return pointer;
}

inline Result<Backend*> Unwrap(tosavk_backend* backend) {
  return NotNull(reinterpret_cast<Backend*>(backend), "backend");
}

inline Result<const Backend*> Unwrap(const tosavk_backend* backend) {
  return NotNull(reinterpret_cast<const Backend*>(backend), "backend");
}

// A struct's size in the release that added it, which is the least that a caller may give. One that grows
// needs a line here.
template <typename T>
inline constexpr size_t kFirstSize = sizeof(T);
template <>
inline constexpr size_t kFirstSize<tosavk_options> = offsetof(tosavk_options, budget_memory_bytes);

// Gives its `struct_size`. Refuses a struct that is null, too small, or from a later release with a new field
// set.
Result<size_t> CheckStruct(const void* pointer, size_t first_size, size_t known_size, bool is_input,
                           std::string_view name);

// A copy, in which the fields that the caller's release lacks are zero.
template <typename T>
Result<T> Input(const T* pointer, std::string_view name) {
  const size_t size = TRY(CheckStruct(pointer, kFirstSize<T>, sizeof(T), true, name));
  T copy{};
  std::memcpy(&copy, pointer, std::min(size, sizeof(T)));
  return copy;
}

template <typename T>
Result<size_t> CheckOutput(T* pointer, std::string_view name) {
  return CheckStruct(pointer, kFirstSize<T>, sizeof(T), false, name);
}

// Keeps the caller's `struct_size`, writes nothing past it, and zeroes the fields that this release lacks.
template <typename T>
Result<> Store(T* pointer, std::string_view name, T value) {
  value.struct_size = TRY(CheckOutput(pointer, name));
  std::memset(pointer, 0, value.struct_size);
  std::memcpy(pointer, &value, std::min(value.struct_size, sizeof(T)));
  return {};
}

class Source final : public ByteSource {
 public:
  static Result<Source> From(const tosavk_source* given, std::string_view name);

  uint64_t Size() const override { return source_.size; }
  Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const override;

 private:
  explicit Source(const tosavk_source& source) : source_(source) {}
  tosavk_source source_;
};

class Sink final : public ByteSink {
 public:
  static Result<Sink> From(const tosavk_sink* given);

  uint64_t Size() const override { return sink_.size; }
  Result<> WriteAt(uint64_t offset, std::span<const std::byte> data) override;

 private:
  explicit Sink(const tosavk_sink& sink) : sink_(sink) {}
  tosavk_sink sink_;
};

}  // namespace tosavk::capi
