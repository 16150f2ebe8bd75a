// Floating-point operators, with their integer overloads. Vulkan's built-ins are used only where what
// Vulkan promises meets TOSA's bound. The polynomials are minimax fits over the ranges given.

float not_a_number() { return uintBitsToFloat(0x7fc00000u); }

float infinity() { return uintBitsToFloat(0x7f800000u); }

// Unlike ?:, this never becomes a branch.
float pick(bool condition, float yes, float no) { return mix(no, yes, condition); }

// With a constant mask and a select after it, LLVM 19 for AVX-512 may take the magnitude from elsewhere.
float with_sign_of(float size, float x) {
  const uint sign = 0x80000000u | HIDDEN_ZERO;
  return uintBitsToFloat(floatBitsToUint(size) & ~sign | floatBitsToUint(x) & sign);
}

// Vulkan lets a driver reassociate and contract whatever is not `precise`. The qualifier spreads to all
// that feeds it within one function, so each of the graph's own roundings has a function to itself.
float op_add(float a, float b) {
  precise float sum = a + b;
  return sum;
}
int op_add(int a, int b) { return a + b; }
uvec2 op_add(uvec2 a, uvec2 b) { return add64(a, b); }

float op_sub(float a, float b) {
  precise float difference = a - b;
  return difference;
}
int op_sub(int a, int b) { return a - b; }

float op_mul(float a, float b) {
  precise float product = a * b;
  return product;
}
int op_mul(int a, int b) { return a * b; }

// A term of a dot product, which TOSA lets round only once.
float add_product(float sum, float a, float b) { return fma(a, b, sum); }
int add_product(int sum, int a, int b) { return sum + a * b; }
uvec2 add_product(uvec2 sum, int a, int b) { return add64(sum, mul64(a, b)); }

// A driver that may assume there is no NaN takes x == x for true, and !(a > b) for a <= b.
bool ordered(float a, float b) {
#ifdef KEEPS_SPECIALS
  return true;
#else
  return max(magnitude(a), magnitude(b)) <= 0x7f800000u;
#endif
}
bool ordered(int a, int b) { return true; }

bool same(float a, float b) { return is_nan(a) || is_nan(b) ? is_nan(a) && is_nan(b) : a == b; }
bool same(int a, int b) { return a == b; }

float op_maximum(float a, float b, bool ignore) {
#ifdef KEEPS_SPECIALS
  const bool wins = a > b, decided = is_nan(ignore ? b : a);
  return pick(wins || decided, a, b);
#else
  return pick(is_nan(a), ignore ? b : a, pick(is_nan(b), ignore ? a : b, max(a, b)));
#endif
}
int op_maximum(int a, int b, bool ignore) { return max(ranked(a), ranked(b)); }

float op_minimum(float a, float b, bool ignore) {
#ifdef KEEPS_SPECIALS
  const bool wins = a < b, decided = is_nan(ignore ? b : a);
  return pick(wins || decided, a, b);
#else
  return pick(is_nan(a), ignore ? b : a, pick(is_nan(b), ignore ? a : b, min(a, b)));
#endif
}
int op_minimum(int a, int b, bool ignore) { return min(ranked(a), ranked(b)); }

float op_clamp(float x, float low, float high, bool ignore) {
  return pick(is_nan(x), ignore ? low : x, clamp(x, low, high));
}
int op_clamp(int x, int low, int high, bool ignore) { return clamp(ranked(x), low, high); }

float op_negate(float x, float input_zero, float output_zero, int bits) {
  return uintBitsToFloat(floatBitsToUint(x) ^ 0x80000000u);
}
int op_negate(int x, int input_zero, int output_zero, int bits) {
  return saturate(input_zero - x + output_zero, bits);
}

float op_abs(float x) { return uintBitsToFloat(magnitude(x)); }
int op_abs(int x) { return abs(x); }

float op_ceil(float x) { return magnitude(x) >= 0x4b000000u ? x : with_sign_of(ceil(x), x); }

float op_floor(float x) { return magnitude(x) >= 0x4b000000u ? x : with_sign_of(floor(x), x); }

// It may be 2.5 ULP off. All division goes through here, so that a test can make it so.
float quotient(float a, float b) { return a / b; }

// One Newton step leaves it 1.5 ULP off at most, or a half where fma rounds only once.
float refined_reciprocal(float x) {
  const float estimate = quotient(1.0, x);
  precise float error = fma(-x, estimate, 1.0);
  return fma(estimate, error, estimate);
}

// The upper 12 of the 24 bits. A product of two such halves is exact.
float upper_half(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u); }

// Within 1 ULP even where fma rounds twice. It works on the fraction alone, since division is unspecified
// for the largest divisors, and small corrections could be flushed.
float op_reciprocal(float x) {
  const uint exponent = magnitude(x) >> 23;
  const float m = uintBitsToFloat(floatBitsToUint(x) & 0x807fffffu | 0x3f800000u), e = quotient(1.0, m);
  const float m_high = upper_half(m), e_high = upper_half(e);
  precise float error = 1.0 - m_high * e_high - m_high * (e - e_high) - (m - m_high) * e;
  precise float result = (e + e * error) * 0.5 * uintBitsToFloat((255u - exponent) << 23);
  const bool tiny = exponent == 0u, huge = exponent == 255u;
  return pick(is_nan(x), x, pick(tiny || huge, with_sign_of(pick(tiny, infinity(), 0.0), x), result));
}

// Exact if the mean is a float. Half an ULP is at least 2^-25 of one, so an inverse that is further below the
// true one is raised. The product is then the exact mean or the float after it, and multiplying back tells.
float op_mean(float sum, float count) {
  const float inverse = op_reciprocal(count);
  const uint raised = floatBitsToUint(inverse) + uint(op_mul(inverse, count) < 1.0);
  const float mean = op_mul(sum, uintBitsToFloat(raised));
  return pick(abs(op_mul(mean, count)) > abs(sum), op_mul(mean, 0.99999994), mean);
}

float op_rsqrt(float x) {
  const uint bits = floatBitsToUint(x);
  if (magnitude(x) < 0x00800000u) return with_sign_of(infinity(), x);
  return bits < 0x7f800000u ? inversesqrt(x) : bits == 0x7f800000u ? 0.0 : not_a_number();
}

float op_exp(float x) {
  // Beyond 128 the result is out of range either way, and Vulkan need not handle infinity.
  return pick(is_nan(x), x, exp(clamp(x, -128.0, 128.0)));
}

// exp(x) within 1 ULP, for x from -87 to 0.
float close_exp(float x) {
  const float n = roundEven(x * 1.44269504);
  precise float r = x - n * 0.693359375 + n * 2.12194440e-4;
  const float p = (((0.00139505159 * r + 0.00836890901) * r + 0.0416662054) * r + 0.166665187) * r + 0.5;
  precise float result = 1.0 + fma(r * r, p, r);
  return result * intBitsToFloat((int(n) + 127) << 23);
}

float op_log(float x) {
  const uint bits = floatBitsToUint(x);
  if (magnitude(x) == 0u) return -infinity();
  if (bits >= 0x7f800000u) return bits == 0x7f800000u ? x : not_a_number();
  // x = 2^e * (1 + f), with 1 + f between the square roots of a half and of two.
  const int lift = max(23 - findMSB(bits), 0);
  const int normal = int(bits << lift), e = (normal - 0x3f3504f3) >> 23;
  precise float f = intBitsToFloat(normal - (e << 23)) - 1.0;
  const float s = quotient(f, 2.0 + f), z = s * s, n = float(e - lift);
  const float series = (((0.222222222 * z + 0.285714286) * z + 0.4) * z + 0.666666667) * z;
  precise float result = n * 0.693359375 + (f - (s * (f - series) + n * 2.12194440e-4));
  return result;
}

// TOSA leaves negative bases open, but exported models square and cube with POW.
float op_pow(float x, float y) {
  if (y == 0.0 || x == 1.0) return 1.0;
  const float size = op_exp(y * op_log(op_abs(x)));
  if (floatBitsToInt(x) >= 0 || x == 0.0) return size;
  return floor(y) != y ? not_a_number() : floor(0.5 * y) != 0.5 * y ? -size : size;
}

float op_sigmoid(float x) {
  const float t = close_exp(-min(op_abs(x), 87.3)), r = refined_reciprocal(1.0 + t);
  return pick(is_nan(x), x, pick(x >= 0.0, r, pick(x < -87.3, op_exp(x), t * r)));
}

float op_tanh(float x) {
  const float size = min(op_abs(x), 10.0), z = size * size;
  const float p = ((0.0164586922 * z - 0.0526841034) * z + 0.133209411) * z - 0.333329575;
  const float near = size + size * z * p;
  const float far = 1.0 - quotient(2.0, exp(2.0 * size) + 1.0);
  return pick(is_nan(x), x, with_sign_of(pick(size < 0.55, near, far), x));
}

float op_erf(float x) {
  const float t = min(op_abs(x), 4.0), z = t * t;
  // Up to 1, erf(t) / t - 1 in t^2; from there to 4, log2(erfc(t)) in t.
  const float p = (((((7.85384727e-5 * z - 8.01018936e-4) * z + 5.1883272e-3) * z - 0.0268538117) * z +
                    0.112835851) * z - 0.376126258) * z + 0.128379166;
  const float q = (((((2.67731708e-4 * t - 4.24100465e-3) * t + 0.0314586106) * t - 0.148651879) * t -
                    0.920764595) * t - 1.62597532) * t - 5.10249514e-4;
  // Where `fma` is not fused, its product is flushed for the smallest t.
  const float near = pick(t < 1e-30, t * 1.12837917, fma(t, p, t));
  return pick(is_nan(x), x, with_sign_of(pick(t < 1.0, near, 1.0 - exp2(q)), x));
}

// Division is unspecified for the largest divisors, where the result is about to leave the normal numbers.
float coarse_sigmoid(float x) { return pick(x < -87.0, 0.0, quotient(1.0, 1.0 + exp(-x))); }

// From log2(erfc(t)), which is fitted up to 4.2 and falls for ever. So the lower tail does not cancel.
float one_plus_erf(float x) {
  const float t = abs(x);
  const float q = ((((((-1.69832287e-5 * t + 4.46276358e-4) * t - 5.04237918e-3) * t + 0.0335156197) * t -
                     0.152008777) * t - 0.91728074) * t - 1.62803317) * t;
  const float tail = exp2(q);
  return pick(x < 0.0, tail, 2.0 - tail);
}

// sin(x - turns * pi), for the number of half turns that leaves x between -pi/2 and pi/2. Pi comes in
// three parts, whose products with `turns` are exact until x is so large that TOSA accepts any sine.
float reduced_sin(float x, float turns) {
  precise float rest = x - turns * 3.140625 - turns * 9.67502594e-4 - turns * 1.50995799e-7;
  const float r = clamp(rest, -1.58, 1.58), z = r * r;
  const float p = ((2.60725101e-6 * z - 1.98104117e-4) * z + 8.33307953e-3) * z - 0.166666602;
  const float sine = r + r * z * p;
  return magnitude(x) >= 0x7f800000u ? not_a_number() : clamp(sine, -1.0, 1.0);
}

float op_sin(float x) {
  const float n = roundEven(x * 0.318309886), sine = reduced_sin(x, n);
  return magnitude(x) < 0x00800000u ? x : fract(0.5 * n) == 0.0 ? sine : -sine;
}

float op_cos(float x) {
  const float n = floor(x * 0.318309886), sine = reduced_sin(x, n + 0.5);
  return magnitude(x) < 0x39000000u ? 1.0 : fract(0.5 * n) == 0.0 ? -sine : sine;
}

float bilinear(float v00, float v01, float v10, float v11, int dy, int dx, int unit_y, int unit_x) {
  const float y = quotient(float(dy), float(unit_y)), x = quotient(float(dx), float(unit_x));
  precise float sum = v00 * (1.0 - y) * (1.0 - x) + v01 * (1.0 - y) * x + v10 * y * (1.0 - x) + v11 * y * x;
  return sum;
}
int bilinear(int v00, int v01, int v10, int v11, int dy, int dx, int unit_y, int unit_x) {
  return (v00 * (unit_x - dx) + v01 * dx) * (unit_y - dy) + (v10 * (unit_x - dx) + v11 * dx) * dy;
}

// One word of each operand of a product: an fp32, four int8, or an int16 held in 32 bits.
float multiply_add(uint a, uint b, float sum) { return fma(uintBitsToFloat(a), uintBitsToFloat(b), sum); }
uvec2 multiply_add(uint a, uint b, uvec2 sum) { return add64(sum, mul64(int(a), int(b))); }
int multiply_add(uint a, uint b, int sum) {
#ifdef PACKED_DOT
  return sum + dotPacked4x8EXT(int(a), int(b));
#else
  UNROLLED(i, 4u) sum += bitfieldExtract(int(a), int(8u * i), 8) * bitfieldExtract(int(b), int(8u * i), 8);
  return sum;
#endif
}
