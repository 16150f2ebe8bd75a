#include "compiler/emit/scalar.h"

#include <algorithm>

#include "base/result.h"

namespace tosavk::compiler {
namespace {

using Form = Scalar::Form;

std::string Decode(DType type, const std::string& word, uint32_t shift) {
  switch (type) {
    case DType::kFp32: return Format("uintBitsToFloat({})", word);
    case DType::kInt32: return Format("int({})", word);
    case DType::kFp16: return Format("unpackHalf2x16({}).{}", word, shift == 0 ? 'x' : 'y');
    case DType::kBf16: return Format("uintBitsToFloat({} {})", word, shift == 0 ? "<< 16" : "& 0xffff0000u");
    case DType::kFp8E4M3:
    case DType::kFp8E5M2: return Format("decode_{}({} >> {})", Name(type), word, shift);
    default: return Format("bitfieldExtract(int({}), {}, {})", word, shift, StorageBits(type));
  }
}

std::string Encode(DType type, const std::string& value) {
  if (type == DType::kFp32) return Format("floatBitsToUint({})", value);
  if (IsFloat(type)) return Format("encode_{}({})", Name(type), value);
  if (type == DType::kInt32 || type == DType::kBool) return Format("uint({})", value);
  return Format("(uint({}) & {}u)", value, (1U << StorageBits(type)) - 1);
}

std::string PackWord(Code& code, std::span<const Scalar> scalars) {
  const uint32_t bits = StorageBits(scalars[0].type);
  bool intact = true;
  for (uint32_t i = 0; i < scalars.size(); ++i) {
    const Scalar& scalar = scalars[i];
    intact &= scalar.IsBits() && scalar.code == scalars[0].code &&
              (scalar.form == Form::kRepeated || scalar.shift == i * bits);
  }
  if (intact) return scalars[0].code;
  if (scalars[0].type == DType::kFp16 && std::ranges::none_of(scalars, &Scalar::IsBits)) {
    return Format("encode_fp16x2({}, {})", scalars[0].code, scalars[1].code);
  }
  std::string word = BitsOf(code, scalars[0]);
  for (uint32_t i = 1; i < scalars.size(); ++i)
    word += Format(" | {} << {}", BitsOf(code, scalars[i]), i * bits);
  return word;
}

}  // namespace

std::string_view ComputeType(DType type) {
  if (type == DType::kBool) return "bool";
  if (type == DType::kInt48) return "uvec2";
  return IsFloat(type) ? "float" : "int";
}

std::string_view WordsType(size_t words) { return words == 1 ? "uint" : words == 2 ? "uvec2" : "uvec4"; }

Scalar LiteralScalar(DType type, uint64_t bits) {
  if (type == DType::kBool) return {type, bits != 0 ? "true" : "false"};
  if (type == DType::kInt48) return {type, Format("uvec2({:#x}u, {:#x}u)", bits & UINT32_MAX, bits >> 32)};
  const uint32_t width = StorageBits(type);
  bits &= (uint64_t{1} << width) - 1;
  for (uint32_t filled = width; filled < 32; filled *= 2) bits |= bits << filled;
  return {type, Format("{:#x}u", bits), Form::kRepeated};
}

Scalar FromWord(Code& code, DType type, std::string word, uint32_t shift) {
  // Any byte but zero is true, and what we write must be 1, so a bool never travels as bits.
  if (type == DType::kBool)
    return {type, code.Let("bool", Format("({} & {:#x}u) != 0u", word, 0xffU << shift))};
  return {type, std::move(word), Form::kWord, shift};
}

std::string ValueOf(Code& code, const Scalar& scalar) {
  if (scalar.form == Form::kValue) return scalar.code;
  if (!scalar.IsBits() && scalar.type == DType::kFp16)
    return code.Let("float", Format("round_fp16({})", scalar.code));
  const std::string word = scalar.IsBits() ? scalar.code : BitsOf(code, scalar);
  return code.Let(ComputeType(scalar.type), Decode(scalar.type, word, scalar.shift));
}

std::string BitsOf(Code& code, const Scalar& scalar) {
  if (!scalar.IsBits()) return code.Let("uint", Encode(scalar.type, scalar.code));
  const uint32_t bits = StorageBits(scalar.type);
  return bits == 32
             ? scalar.code
             : code.Let("uint", Format("bitfieldExtract({}, {}, {})", scalar.code, scalar.shift, bits));
}

std::string Pack(Code& code, std::span<const Scalar> scalars) {
  const uint32_t bits = StorageBits(scalars[0].type);
  const size_t per_word = std::max(32 / bits, 1U);
  std::string words;
  for (size_t i = 0; i < scalars.size(); i += per_word) {
    words += Format("{}{}", i == 0 ? "" : ", ",
                    bits == 64 ? scalars[i].code : PackWord(code, scalars.subspan(i, per_word)));
  }
  return Format("{}({})", WordsType(scalars.size() * bits / 32), words);
}

Scalar Select(Code& code, const std::string& condition, const Scalar& yes, const Scalar& no) {
  const auto choose = [&](std::string_view type, const std::string& a, const std::string& b) {
    return code.Let(type, Format("{} ? {} : {}", condition, a, b));
  };
  if (!yes.IsBits() || !no.IsBits()) {
    const std::string first = ValueOf(code, yes);
    return {yes.type, choose(ComputeType(yes.type), first, ValueOf(code, no))};
  }
  if (yes.form == Form::kWord && no.form == Form::kWord && yes.shift != no.shift) {
    const std::string first = BitsOf(code, yes);
    return {yes.type, choose("uint", first, BitsOf(code, no)), Form::kWord};
  }
  const Form form = yes.form == no.form ? yes.form : Form::kWord;
  return {yes.type, choose("uint", yes.code, no.code), form, std::max(yes.shift, no.shift)};
}

}  // namespace tosavk::compiler
