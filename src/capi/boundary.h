// What every C entry point does: catch, check pointers and sizes, and record the error.
#pragma once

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

// Refuses a struct that is null, or whose `struct_size` is not `size`.
Result<> CheckStruct(const void* pointer, size_t size, std::string_view name);

template <typename T>
Result<> CheckOutput(T* pointer, std::string_view name) {
  return CheckStruct(pointer, sizeof(T), name);
}

template <typename T>
Result<T> Input(const T* pointer, std::string_view name) {
  TRY(CheckStruct(pointer, sizeof(T), name));
  return *pointer;
}

template <typename T>
Result<> Store(T* pointer, std::string_view name, T value) {
  TRY(CheckOutput(pointer, name));
  value.struct_size = sizeof(T);
  *pointer = value;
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
