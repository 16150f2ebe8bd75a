// The symbolic sizes of one kernel. Each dispatch passes them in the push constants that its tensors leave
// free, where they cost no load from memory.
#pragma once

#include <string>
#include <vector>

#include "base/shape_env.h"

namespace tosavk::compiler {

struct SizeArgument {
  // The last two let a kernel divide by the size with a multiplication. See `divide_by` in integer.glsl.
  enum class Form : uint8_t { kValue, kMultiplier, kShift };
  Size size;
  Form form = Form::kValue;

  uint32_t Evaluate(const SizeValues& values) const;
};

class SizeArguments {
 public:
  // They may take `room` places of `Dispatch::offsets`, from `first` on.
  SizeArguments(size_t first, size_t room) : first_(first), room_(room) {}

  // As a uint. A negative size wraps round.
  std::string Print(const Size& size);
  // `dividend` is a uint of at most `most`.
  std::string Divide(const std::string& dividend, const Size& most, const Size& divisor);

  const std::vector<SizeArgument>& list() const { return list_; }
  bool Fit() const { return list_.size() <= room_; }

 private:
  bool HasRoomFor(const SizeArgument& argument, size_t places) const;
  std::string Pass(const SizeArgument& argument);
  size_t PlaceOf(const SizeArgument& argument) const;

  const size_t first_, room_;
  std::vector<SizeArgument> list_;
};

}  // namespace tosavk::compiler
