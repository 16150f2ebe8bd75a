// Gives every invocation of a line the combination of all their values, in one fixed order.
// Given: PARTS, SHUFFLED_PARTS of which share a subgroup; PART_STRIDE; exchange; and the names undefined below.
VALUE ACROSS_PARTS(VALUE value) {
#if SHUFFLED_PARTS > 1
  [[unroll]] for (uint apart = 1u; apart < SHUFFLED_PARTS; apart *= 2u) {
    const VALUE other = subgroupShuffleXor(value, apart * PART_STRIDE);
    value = COMBINE(value, other);
  }
#if !COMMUTES
  value = subgroupShuffle(value, gl_SubgroupInvocationID & ~((SHUFFLED_PARTS - 1u) * PART_STRIDE));
#endif
#endif
#if PARTS > SHUFFLED_PARTS
  [[unroll]] for (uint apart = SHUFFLED_PARTS; apart < PARTS; apart *= 16u) {
    const uint count = min(PARTS / apart, 16u), stride = apart * PART_STRIDE;
    const uint first = INVOCATION - INVOCATION / stride % count * stride;
    barrier();
    exchange[INVOCATION] = to_word(value);
    barrier();
    from_word(exchange[first], value);
    [[unroll]] for (uint i = 1u; i < count; ++i) {
      VALUE other;
      from_word(exchange[first + i * stride], other);
      value = COMBINE(value, other);
    }
  }
#endif
  return value;
}
#undef ACROSS_PARTS
#undef VALUE
#undef COMBINE
#undef COMMUTES
