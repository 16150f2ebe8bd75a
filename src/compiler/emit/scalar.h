// One element inside a kernel. It stays as the bits that were loaded until arithmetic needs its
// value, so that data which is only moved keeps every bit and moves a word at a time.
#pragma once

#include <span>

#include "compiler/emit/code.h"
#include "tosavk/dtype.h"

namespace tosavk::compiler {

struct Scalar {
  enum class Form : uint8_t {
    kValue,      // `code` has the type that ComputeType gives.
    kUnrounded,  // The same, but it has yet to be rounded to `type`.
    kWord,       // `code` is a uint that holds the element at bit `shift`.
    kRepeated,   // `code` is a uint that holds the element at every position.
  };
  DType type = DType::kUnknown;
  std::string code;
  Form form = Form::kValue;
  uint32_t shift = 0;
  std::string masked;  // The word that `code` equals where the element's guard is false, if that is known.

  uint8_t may_be_set = 0xff;  // The bits of an int8 in a word that are not known to be zero.

  bool IsBits() const { return form >= Form::kWord; }
};
using Scalars = std::vector<Scalar>;

// float, int, bool or, for int48, uvec2.
std::string_view ComputeType(DType type);

// uint, uvec2 or uvec4.
std::string_view WordsType(size_t words);

Scalar LiteralScalar(DType type, uint64_t bits);

// An element whose bits start at `shift` of `word`.
Scalar FromWord(Code& code, DType type, std::string word, uint32_t shift);

std::string ValueOf(Code& code, const Scalar& scalar);

// The bits, at the low end of a uint whose other bits are zero.
std::string BitsOf(Code& code, const Scalar& scalar);

// Elements that fill one, two or four whole words, as a WordsType.
std::string Pack(Code& code, std::span<const Scalar> scalars);

Scalar Select(Code& code, const std::string& condition, const Scalar& yes, const Scalar& no);

}  // namespace tosavk::compiler
