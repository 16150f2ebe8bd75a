#include "compiler/emit/writer.h"

#include "base/arithmetic.h"
#include "compiler/emit/library.h"
#include "compiler/failure.h"

namespace tosavk::compiler {
namespace {

// A line may be one addition, a trip to memory or a whole exponential.
constexpr uint64_t kWorkPerLine = 8;

}  // namespace

void KernelWriter::UseSubgroups() {
  launch.kernel.subgroup_size = context_.caps.subgroup_size;
  Require("GL_KHR_shader_subgroup_basic");
  Require("GL_KHR_shader_subgroup_shuffle");
  Define("SUBGROUP_SIZE", context_.caps.subgroup_size);
}

void KernelWriter::UseInt8Dot() {
  launch.kernel.int8_dot = true;
  launch.kernel.spirv_minor = 6;
  Require("GL_EXT_integer_dot_product");
}

void KernelWriter::UseMatrixUnits(const MatrixShape& fragment) {
  Define({{"FRAG_M", fragment.m}, {"FRAG_N", fragment.n}, {"FRAG_K", fragment.k}});
  Define("operand_t", MatrixElementType(fragment.operand));
  if (fragment.operand == DType::kBf16) Require("GL_EXT_bfloat16");
  UseSubgroups();
  launch.kernel.matrix_units = true;
  launch.kernel.spirv_minor = 6;
  Require("GL_KHR_cooperative_matrix");
  Require("GL_KHR_memory_scope_semantics");
  Require("GL_EXT_shader_explicit_arithmetic_types");
}

void KernelWriter::UseLaneOrder(const MatrixShape& fragment, bool transposed) {
  launch.kernel.lane_order = true;
  const MatrixLayout& sums = fragment.lanes.sums;
  DefineTested("TRANSPOSED", transposed);
  DefineTested("THREADS_PER_ROW", (transposed ? sums.lines : sums.along).lanes);
  DefineTested("LINE_RUN", (transposed ? sums.along : sums.lines).run);
  Define("ELEMENT(vec, i)", fragment.operand == DType::kInt8 ? "unpack8(int(vec[(i) / 4u]))[(i) % 4u]"
                            : fragment.operand == DType::kFp16
                                ? "unpackFloat2x16(vec[(i) / 2u])[(i) % 2u]"
                                : "uintBitsToBFloat16EXT(unpack16(vec[(i) / 2u])[(i) % 2u])");
  Append(KernelFile("lane_order.comp"));
}

void KernelWriter::AppendAllReduce(std::string_view name, std::string_view type, std::string_view combine,
                                   bool commutes) {
  Append(
      Format("#define ALL_REDUCE {}\n#define VALUE {}\n#define COMBINE(a, b) {}\n#define COMMUTES {:d}\n{}",
             name, type, combine, commutes, KernelFile("all_reduce.comp")));
}

void KernelWriter::Append(std::string_view signature, const Hook& hook, uint64_t calls) {
  overflows_ |= hook.code.overflows();
  tests_overflow_ |= hook.tests_overflow();
  lines_run_ = SaturatingAdd(lines_run_, SaturatingMul(hook.code.lines_run(), calls));
  iterations_ = SaturatingAdd(iterations_, SaturatingMul(hook.code.iterations(), calls));
  body_ += Format("{} {{\n{}}}\n", signature, hook.code.text());
}

// Without these a driver may assume that there is no NaN, and may round either way.
std::string KernelWriter::FloatControls() const {
  const DeviceCaps& caps = context_.caps;
  std::string text;
  const auto ask = [&](bool offered, std::string_view mode, int width) {
    if (offered) text += Format("{}({});\n", mode, width);
  };
  ask(caps.keep_specials32, "KEEP_SPECIALS", 32);
  ask(caps.round_to_even32, "ROUND_TO_EVEN", 32);
  ask(caps.float16 && caps.keep_specials16, "KEEP_SPECIALS", 16);
  ask(caps.float16 && caps.round_to_even16, "ROUND_TO_EVEN", 16);
  return text;
}

// A driver saves registers so that more workgroups fit on a compute unit, and to that end delays loads. It
// cannot know that a small grid has no use for that room, but sees it if shared memory takes the room away.
void KernelWriter::LimitOccupancy() {
  constexpr uint32_t kBytes = 32 << 10;
  const DeviceCaps& caps = context_.caps;
  if (caps.small_kernels || caps.max_shared_bytes < kBytes || launch.kernel.shared_bytes > kBytes / 2 ||
      !launch.groups.IsFixed() || launch.groups.Pin() > caps.compute_units)
    return;
  const uint32_t words = (kBytes - launch.kernel.shared_bytes) / 4;
  Append(Format("shared uint ballast[{}];\n", words));
  ending_ += Format("  if (OPAQUE_ZERO != 0u) atomicAdd(ballast[GROUP % {}u], 1u);\n", words);
  launch.kernel.shared_bytes = kBytes;
}

std::string KernelWriter::Main(std::string_view skeleton) {
  // No status is greater than that of an overflow, so a plain store does.
  if (tests_overflow_) {
    ending_ +=
        Format("  if (fp16_overflowed()) {} = {}u;\n", access_.Status(/*writes=*/true), StatusOf(kOverflow));
  }
  if (ending_.empty()) return std::string(KernelFile(skeleton));
  return Format("#define main compute\n{}#undef main\nvoid main() {{\n  compute();\n{}}}\n",
                KernelFile(skeleton), ending_);
}

std::string KernelWriter::StatusTest(When when) {
  if (when == When::kAlways) return {};
  return Format("{} {} HIDDEN_ZERO", access_.Status(/*writes=*/false), when == When::kIfFailed ? "!=" : "==");
}

Result<Launch> KernelWriter::Finish(std::string_view skeleton) && {
  const DeviceCaps& caps = context_.caps;
  Hook predicate = NewHook();
  const MutableBufferId buffer = context_.program.FlagOf(context_.program[group_.first].predicate);
  std::string open = "true";
  if (buffer != kNoBuffer)
    open = access_
               .Load(predicate.code, TensorOfBuffer(context_.program, buffer), DType::kInt32, {Element{}},
                     "0x0u")[0]
               .code +
           " != 0u";
  // A matrix-vector product tests as it stores: the status may change while it runs, and it has barriers.
  if (const When when = WhenOf(context_.program, group_);
      when != When::kAlways && group_.family != Group::Family::kMatVec)
    open += " && " + StatusTest(when);
  const std::string main = Main(skeleton);
  if (overflows_) return Fail(ErrorCode::kResourceLimit, "an index would not fit in 32 bits");
  if (access_.may_stray()) return Bug("an access is not proved to lie in its tensor");
  if (iterations_ > caps.max_shader_iterations - kSpareShaderIterations)
    return Fail(ErrorCode::kResourceLimit,
                "its loops take {} iterations, more than this driver is sure to run", iterations_);
  if (!sizes_.Fit()) return Fail(ErrorCode::kResourceLimit, "{}", kSizesDoNotFit);
  launch.work += launch.groups * launch.kernel.invocations *
                 (Size(std::min<uint64_t>(lines_run_, INT64_MAX)) * kWorkPerLine);

  if (caps.addresses) Require("GL_EXT_buffer_reference");
  if (caps.addresses) Require("GL_EXT_buffer_reference_uvec2");
  if (access_.Uses(8)) Require("GL_EXT_shader_8bit_storage");
  if (access_.Uses(16)) Require("GL_EXT_shader_16bit_storage");
  if (caps.float16 && caps.round_to_even16 && caps.keep_specials16) {
    Require("GL_EXT_shader_explicit_arithmetic_types_float16");
    Define("NATIVE_FP16", 1);
  }
  if (caps.keep_specials32) Define("KEEPS_SPECIALS", 1);
  if (caps.hide_zero_tests) Define("HIDES_ZERO", 1);
  if (caps.hide_negations) Define("HIDES_NEGATIONS", 1);
  if (!caps.divergent_fences) Define("OMITS_FENCES", 1);
  if (caps.int64) {
    Require("GL_EXT_shader_explicit_arithmetic_types_int64");
    Define("NATIVE_INT64", 1);
  }
  if (context_.poison) Define("POISON", 1);
  Define("INVOCATIONS", launch.kernel.invocations);

  const std::string code = Format("{}bool enter() {{\n{}{}  return {};\n}}\n{}{}", access_.Declarations(),
                                  access_.Setup(), predicate.code.text(), open, body_, main);
  launch.kernel.source = Format("#version 460\n{}{}{}{}{}{}", extensions_, defines_,
                                KernelFile("prelude.comp"), FloatControls(), LibraryFor(code), code);
  launch.kernel.bindings = access_.bindings();
  launch.arguments = access_.arguments();
  launch.tensors = access_.tensors();
  launch.sizes = sizes_.list();
  return std::move(launch);
}

Result<std::vector<Launch>> Emit(const EmitContext& context, const Group& group) {
  std::vector<Launch> launches;
  if (group.family == Group::Family::kRow) {
    launches.push_back(TRY(EmitRow(context, group)));
  } else if (group.family == Group::Family::kMatVec) {
    launches.push_back(TRY(EmitMatVec(context, group)));
  } else if (group.family == Group::Family::kProduct) {
    const bool is_packed = std::get<Tiling>(group.config).IsPacked();
    launches.push_back(TRY((is_packed ? EmitPackedProduct : EmitContraction)(context, group)));
  } else if (group.family == Group::Family::kAttention) {
    launches.push_back(TRY(EmitAttention(context, group)));
  } else if (group.family != Group::Family::kScatter || !context.program[group.first].WritesBuffer()) {
    launches.push_back(TRY(EmitPointwise(context, group)));
  }
  if (group.family == Group::Family::kScatter) launches.push_back(TRY(EmitScatter(context, group)));
  return launches;
}

}  // namespace tosavk::compiler
