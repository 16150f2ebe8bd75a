// Integer operators. Narrow values arrive sign-extended. A 64-bit value is a uvec2, low word first,
// so that no device needs 64-bit integers. Where TOSA leaves a result open, this gives any value, but
// nothing that SPIR-V leaves undefined.

// Mesa turns the form with uaddCarry into one 64-bit addition, on which lavapipe crashes at 16 lanes.
uvec2 add64(uvec2 a, uvec2 b) { return uvec2(a.x + b.x, a.y + b.y + uint(a.x > ~b.x)); }

uvec2 mul64(int a, int b) {
  int high, low;
  imulExtended(a, b, high, low);
  return uvec2(low, high);
}

// The low word of (value + 2^(shift - 1)) >> shift.
int round_shift(uvec2 value, int shift) {
  const int rest = (shift - 1) & 63;
  if (rest >= 32) return ((int(value.y) >> (rest - 32)) + 1) >> 1;
  const uvec2 sum = add64(value, uvec2(1u << rest, 0u));
  return int(sum.x >> rest >> 1 | sum.y << (31 - rest));
}

int op_mul_shift(int a, int b, int shift) { return shift == 0 ? a * b : round_shift(mul64(a, b), shift); }

int apply_scale(int value, int multiplier, int shift, bool twice) {
  const int nudge = twice && shift > 31 ? (value >= 0 ? 1 << 30 : -1 << 30) : 0;
#ifdef NATIVE_INT64
  return int((int64_t(value) * multiplier + ((1l << ((shift - 1) & 63)) + nudge)) >> (shift & 63));
#else
  return round_shift(add64(mul64(value, multiplier), uvec2(nudge, nudge >> 31)), shift);
#endif
}
int apply_scale(uvec2 value, int multiplier, int shift, bool twice) {
  uint high, low;
  umulExtended(value.x, uint(multiplier), high, low);
  return round_shift(uvec2(low, high + uint(bitfieldExtract(int(value.y), 0, 16) * multiplier)), shift);
}

int saturate(int x, int bits) { return bits == 32 ? x : clamp(x, -1 << (bits - 1), ~(-1 << (bits - 1))); }

// Tensors are signless, so an unsigned value arrives and leaves sign-extended. Zero bits mean signed.
int unsigned_of(int x, int bits) { return bits == 0 ? x : x & (1 << bits) - 1; }

int requantize(int x, int zero, int bits, bool is_unsigned) {
  if (!is_unsigned) return saturate(x + zero, bits);
  return bitfieldExtract(clamp(x + unsigned_of(zero, bits), 0, (1 << bits) - 1), 0, bits);
}

int rescale(int x, int multiplier, int shift, int x_zero, int zero, int unsigned_bits, int bits,
            bool is_unsigned, bool twice) {
  const int centred = unsigned_of(x, unsigned_bits) - unsigned_of(x_zero, unsigned_bits);
  return requantize(apply_scale(centred, multiplier, shift, twice), zero, bits, is_unsigned);
}
int rescale(uvec2 x, int multiplier, int shift, uvec2 x_zero, int zero, int unsigned_bits, int bits,
            bool is_unsigned, bool twice) {
  return requantize(apply_scale(x, multiplier, shift, twice), zero, bits, is_unsigned);
}

// TOSA's integer mean: a multiplication by ((2^30 + 1) << k) / count, where 2^k is count rounded up.
int divide_by_count(int sum, int count) {
  const uint divisor = uint(max(count, 1));
  const int k = findMSB(divisor - 1u) + 1;
  uint multiplier = 0x40000001u / divisor, remainder = 0x40000001u % divisor;
  for (int bit = 0; bit < k; ++bit) {
    const bool fits = 2u * remainder >= divisor;
    multiplier = 2u * multiplier + uint(fits);
    remainder = 2u * remainder - (fits ? divisor : 0u);
  }
  return apply_scale(sum, int(multiplier), 30 + k, false);
}

// Granlund and Montgomery's division by an invariant, for a dividend below 2^31.
uint divide_by(uint dividend, uint multiplier, uint shift) {
  uint high, low;
  umulExtended(dividend, multiplier, high, low);
  return (high + dividend) >> shift;
}

int taps_inside(int start, int taps, int size) { return min(start + taps, size) - max(start, 0); }

int op_divide(int a, int b) { return compared(b) == 0 || b == -1 ? -a : a / b; }

int op_shift_right(int x, int amount, bool rounds) {
  amount &= 31;
  return (x >> amount) + (rounds && amount > 0 ? x >> (amount - 1) & 1 : 0);
}

int op_shift_left(int x, int amount, int bits) { return bitfieldExtract(x << (amount & 31), 0, bits); }

int op_logical_shift_right(int x, int amount, int bits) {
  return bitfieldExtract(int(bitfieldExtract(uint(x), 0, bits) >> (amount & 31)), 0, bits);
}

int op_clz(int x) { return 31 - findMSB(uint(x)); }

uvec2 bilinear64(int v00, int v01, int v10, int v11, int dy, int dx, int unit_y, int unit_x) {
  return add64(mul64(v00 * (unit_x - dx) + v01 * dx, unit_y - dy), mul64(v10 * (unit_x - dx) + v11 * dx, dy));
}
