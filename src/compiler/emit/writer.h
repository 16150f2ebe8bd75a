// Puts a kernel's source together from constants, generated hooks and a skeleton.
#pragma once

#include "base/result.h"
#include "compiler/emit/hook.h"

namespace tosavk::compiler {

class KernelWriter {
 public:
  KernelWriter(const EmitContext& context, const Group& group)
      : context_(context),
        group_(group),
        access_(context),
        sizes_(context.slices.size() + context.iterates + context.checks.size(), context.room_for_sizes) {}

  // The caller sets all but the kernel's source, its bindings and the arguments. To `work`, which is the
  // skeleton's own, that of the hooks is added.
  Launch launch;

  Hook NewHook() { return {context_, group_, access_, sizes_}; }
  Access& access() { return access_; }
  const Program& program() const { return context_.program; }

  void Define(std::string_view name, const Size& value) { Define(name, sizes_.Print(value)); }
  // For a number that `#if` tests, where GLSL allows no suffix.
  void DefineTested(std::string_view name, int64_t value) { Define(name, Format("{}", value)); }
  void Define(std::string_view name, std::string_view text) {
    defines_ += Format("#define {} {}\n", name, text);
  }
  void Define(std::initializer_list<std::pair<std::string_view, Size>> constants) {
    for (const auto& [name, value] : constants) Define(name, value);
  }
  void Require(std::string_view extension) { extensions_ += Format("#extension {} : require\n", extension); }
  void UseSubgroups();
  void UseInt8Dot();
  void UseMatrixUnits(const MatrixShape& fragment);
  // Defines THREADS_PER_ROW, ELEMENT(vec, i), which is an operand_t, and the rest of lane_order.comp. If
  // `transposed`, its rows are the columns of the sums.
  void UseLaneOrder(const MatrixShape& fragment, bool transposed = false);
  // TYPE NAME(TYPE value), from all_reduce.comp. `combine` is an expression of a and b.
  void AppendAllReduce(std::string_view name, std::string_view type, std::string_view combine, bool commutes);

  void Append(std::string_view text) { body_ += text; }
  // An invocation calls the hook at most `calls` times.
  void Append(std::string_view signature, const Hook& hook, uint64_t calls = 1);

  // GLSL for whether the status so far lets such a write happen. Empty if any does.
  std::string StatusTest(When when);

  // For a kernel whose loop waits for memory, once its launch is known.
  void LimitOccupancy();

  Result<Launch> Finish(std::string_view skeleton) &&;

 private:
  std::string FloatControls() const;
  std::string Main(std::string_view skeleton);

  const EmitContext& context_;
  const Group& group_;
  Access access_;
  SizeArguments sizes_;
  std::string extensions_, defines_, body_, ending_;
  bool overflows_ = false, tests_overflow_ = false;
  uint64_t lines_run_ = 0, iterations_ = 0;  // By one invocation, in hooks.
};

Result<Launch> EmitPointwise(const EmitContext& context, const Group& group);
Result<Launch> EmitScatter(const EmitContext& context, const Group& group);
Result<Launch> EmitAttention(const EmitContext& context, const Group& group);
Result<Launch> EmitRow(const EmitContext& context, const Group& group);
Result<Launch> EmitMatVec(const EmitContext& context, const Group& group);
Result<Launch> EmitContraction(const EmitContext& context, const Group& group);
Result<Launch> EmitPackedProduct(const EmitContext& context, const Group& group);

}  // namespace tosavk::compiler
