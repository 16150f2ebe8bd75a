#include "compiler/emit/bytes.h"

#include <algorithm>
#include <bit>

#include "base/result.h"

namespace tosavk::compiler {
namespace {

using enum ScalarOp;
using Form = Scalar::Form;

constexpr uint32_t kEachByte = 0x01010101;

std::string Shifted(Code& code, const std::string& word, int left) {
  if (left == 0) return word;
  return code.Let("uint", left > 0 ? Format("{} << {}", word, left) : Format("{} >> {}", word, -left));
}

std::optional<uint8_t> LiteralOf(const Scalar& x) {
  if (x.form != Form::kRepeated || !x.code.starts_with("0x")) return std::nullopt;
  return static_cast<uint8_t>(std::stoul(x.code, nullptr, 16));
}

}  // namespace

std::optional<Scalar> MapByte(Code& code, ScalarOp op, const Scalar& x, const Scalar& y) {
  if (x.type != DType::kInt8 || x.form != Form::kWord || !y.IsBits()) return std::nullopt;
  const auto word = [&](const std::string& text, int may_be_set) {
    return Scalar{x.type, code.Let("uint", text), Form::kWord, x.shift, {}, static_cast<uint8_t>(may_be_set)};
  };
  const std::optional<uint8_t> literal = LiteralOf(y);
  if (op == kBitAnd || op == kBitOr) {
    const std::string other =
        y.form == Form::kRepeated ? y.code : Shifted(code, y.code, static_cast<int>(x.shift - y.shift));
    const uint8_t others = literal.value_or(y.may_be_set);
    return op == kBitAnd ? word(Format("{} & {}", x.code, other), x.may_be_set & others)
                         : word(Format("{} | {}", x.code, other), x.may_be_set | others);
  }
  if ((op != kShiftLeft && op != kLogicalShiftRight) || !literal || *literal > 7) return std::nullopt;
  const auto kept = static_cast<uint8_t>(op == kShiftLeft ? 0xff << *literal : 0xff >> *literal);
  return word(
      Format("{} & {:#x}u", Shifted(code, x.code, op == kShiftLeft ? *literal : -*literal), kept * kEachByte),
      kept);
}

// Every other byte of the word becomes the fraction of an FP16 number, as high in it as a byte would be,
// under an exponent that makes it whole. A signed byte has 128 added.
BiasedByte ToBiasedFloat(Code& code, const Scalar& x) {
  constexpr uint32_t kEachHalf = 0x00010001, kExponentOf1024 = 25;
  const int up = std::min(std::countl_zero(x.may_be_set), 4), sign = x.may_be_set & 0x80;
  // Drivers mask and merge in one instruction only if a register holds one of the two numbers.
  const std::string exponents =
      code.Let("uint", Format("{:#x}u | OPAQUE_ZERO", ((kExponentOf1024 - up) << 10 | sign) * kEachHalf));
  const std::string halves =
      code.Let("vec2", Format("unpackHalf2x16({} & {:#x}u ^ {})",
                              Shifted(code, x.code, up - static_cast<int>(x.shift % 16)),
                              (0xffU >> up << up) * kEachHalf, exponents));
  return {halves + (x.shift < 16 ? ".x" : ".y"), (1024 >> up) + sign};
}

}  // namespace tosavk::compiler
