// Conversions between element types. In this and the other libraries, a paragraph defines one name,
// and a kernel receives only the paragraphs that it calls. Special values are told from their bits,
// since Vulkan's built-in functions need not honour them.

uint magnitude(float x) { return floatBitsToUint(x) & 0x7fffffffu; }

bool is_nan(float x) {
#ifdef KEEPS_SPECIALS
  return isnan(x);
#else
  return magnitude(x) > 0x7f800000u;
#endif
}

// One side of a comparison that may be with zero: see DeviceCaps::hide_zero_tests.
float compared(float x) { return x; }
int compared(int x) { return x ^ int(HIDDEN_ZERO); }

// An operand of an integer maximum or minimum: see DeviceCaps::hide_negations.
int ranked(int x) {
#ifdef HIDES_NEGATIONS
  return x ^ int(OPAQUE_ZERO);
#else
  return x;
#endif
}

uint to_word(float x) { return floatBitsToUint(x); }
uint to_word(int x) { return uint(x); }
uint to_word(bool x) { return uint(x); }

void from_word(uint word, out float x) { x = uintBitsToFloat(word); }
void from_word(uint word, out int x) { x = int(word); }
void from_word(uint word, out bool x) { x = word != 0u; }

// The magnitude of x in a float format with fewer bits, ties to even, in integers alone. It may pass
// the format's largest code.
uint narrow(float x, uint fraction_bits, uint bias) {
  const uint exponent = magnitude(x) >> 23, least = 128u - bias;
  const bool normal = exponent >= least;
  const uint bits = normal ? magnitude(x) - ((least - 1u) << 23) : magnitude(x) & 0x7fffffu | 0x800000u;
  const uint dropped = min(23u - fraction_bits + (normal ? 0u : least - exponent), 31u);
  return (bits + (1u << (dropped - 1u)) - 1u + (bits >> dropped & 1u)) >> dropped;
}

uint encode_fp16(float x) {
#ifdef NATIVE_FP16
  return packFloat2x16(f16vec2(x, 0.0));
#else
  return (is_nan(x) ? 0x7e00u : min(narrow(x, 10u, 15u), 0x7c00u)) | floatBitsToUint(x) >> 16 & 0x8000u;
#endif
}

uint encode_fp16x2(float x, float y) {
#ifdef NATIVE_FP16
  return packFloat2x16(f16vec2(x, y));
#else
  return encode_fp16(x) | encode_fp16(y) << 16;
#endif
}

// Drivers take a conversion down and up again for no change at all, so the bits pass through an
// operation that they cannot see through. No launch has 2^31 groups.
float round_fp16(float x) { return unpackHalf2x16(encode_fp16(x) | launch.end_group >> 31).x; }

// FP16 rounds to infinity from 65520 on. This keeps how little any magnitude was above that, in an unsigned
// difference of their bits. Smaller ones wrap round, and so come after the infinities and NaNs.
uint past_fp16 = ~0u;
void note_fp16(float x) { past_fp16 = min(past_fp16, floatBitsToUint(x) * 2u - 0x477ff000u * 2u); }

bool fp16_overflowed() { return past_fp16 < (0x7f800000u - 0x477ff000u) * 2u; }

uint encode_bf16(float x) {
  const uint bits = floatBitsToUint(x);
  return is_nan(x) ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}

// The format has no infinity, and TOSA does not saturate: what is too large becomes NaN.
uint encode_fp8e4m3(float x) { return min(narrow(x, 3u, 7u), 0x7fu) | floatBitsToUint(x) >> 24 & 0x80u; }

uint encode_fp8e5m2(float x) {
  return (is_nan(x) ? 0x7eu : min(narrow(x, 2u, 15u), 0x7cu)) | floatBitsToUint(x) >> 24 & 0x80u;
}

// Subnormals must survive, so they never exist as such in a wider type.
float widen(uint code, uint sign, uint fraction_bits, uint bias) {
  const uint normal = (code << (23u - fraction_bits)) + ((127u - bias) << 23);
  const float subnormal = float(code) * uintBitsToFloat((128u - bias - fraction_bits) << 23);
  return uintBitsToFloat((code >> fraction_bits != 0u ? normal : floatBitsToUint(subnormal)) | sign << 24);
}

float decode_fp8e4m3(uint bits) {
  const uint code = bits & 0x7fu;
  return code == 0x7fu ? uintBitsToFloat(0x7fc00000u) : widen(code, bits & 0x80u, 3u, 7u);
}

float decode_fp8e5m2(uint bits) {
  const uint code = bits & 0x7fu, sign = bits & 0x80u;
  return code >= 0x7cu ? uintBitsToFloat(0x7f800000u | code << 21 | sign << 24) : widen(code, sign, 2u, 15u);
}

// Rounds to odd, so that rounding again to a narrower float gives what rounding once would.
float to_float_odd(int x) {
  const uint size = uint(abs(x));
  const uint dropped = (1u << max(findMSB(size) - 23, 0)) - 1u;
  const float rounded = float(size & ~dropped | ((size & dropped) != 0u ? dropped + 1u : 0u));
  return x < 0 ? -rounded : rounded;
}

// Ties to even, saturating. Not by roundEven: lavapipe's takes ties away from zero at some vector widths.
int to_int(float x, int bits) {
  const uint limit = 1u << (bits - 1);
  const float size = uintBitsToFloat(min(magnitude(x), floatBitsToUint(float(limit))));
  const uint whole = uint(size);
  const float rest = size - float(whole);
  const uint nearest = whole + (uint(rest > 0.5) | uint(rest == 0.5) & whole);
  return is_nan(x) ? 0 : int(floatBitsToInt(x) < 0 ? 0u - nearest : min(nearest, limit - 1u));
}
