// An all-reduce over the THREADS_PER_ROW invocations of a row, in one fixed order. The SHUFFLED_THREADS that
// share a subgroup do a butterfly of shuffles. The rest goes through shared memory, up to 16 values at a
// time.
// Given: those two, THREAD_STRIDE, exchange, and the names undefined below.
VALUE ALL_REDUCE(VALUE value) {
#if SHUFFLED_THREADS > 1
  [[unroll]] for (uint apart = 1u; apart < SHUFFLED_THREADS; apart *= 2u) {
    const VALUE other = subgroupShuffleXor(value, apart * THREAD_STRIDE);
    value = COMBINE(value, other);
  }
#if !COMMUTES
  value = subgroupShuffle(value, gl_SubgroupInvocationID & ~((SHUFFLED_THREADS - 1u) * THREAD_STRIDE));
#endif
#endif
#if THREADS_PER_ROW > SHUFFLED_THREADS
  [[unroll]] for (uint apart = SHUFFLED_THREADS; apart < THREADS_PER_ROW; apart *= 16u) {
    const uint count = min(THREADS_PER_ROW / apart, 16u), stride = apart * THREAD_STRIDE;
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
#undef ALL_REDUCE
#undef VALUE
#undef COMBINE
#undef COMMUTES
