// Part of simd_kernels.hpp: the recurrences. The columns of a head's state are independent,
// so vectors run along them and no sum crosses lanes.

inline void scan4(const Scan4Token& token, int size) {
  for_vectors(size, [&](auto at) {
    const Vec key = at(token.key);
    const Vec value = at(token.value);
    const Vec numerator = at(token.numerator);
    const Vec denominator = at(token.denominator);
    const Vec exponent = at(token.exponent);

    const Vec boosted = at(token.bonus) + key;
    Vec top = max(exponent, boosted);
    Vec past = exp(exponent - top);
    Vec present = exp(boosted - top);
    at.put(token.out, multiply_add(past, numerator, present * value) /
                          multiply_add(past, denominator, present));

    const Vec aged = exponent + at(token.log_decay);
    top = max(aged, key);
    past = exp(aged - top);
    present = exp(key - top);
    at.put(token.numerator, multiply_add(past, numerator, present * value));
    at.put(token.denominator, multiply_add(past, denominator, present));
    at.put(token.exponent, top);
  });
}

template <int kVectors>
struct Wide {};

/// Calls `body(Wide<n>, at)` for each group of n vectors of a head's columns, starting at `at`.
template <int kWide = 4, class Body>
inline void for_columns(int size, const Body& body) {
  int column = 0;
  for (; column + kWide * kLanes <= size; column += kWide * kLanes)
    body(Wide<kWide>{}, Whole{column});
  for_vectors(size - column, [&](auto at) {
    at.offset += column;
    body(Wide<1>{}, at);
  });
}

template <int kVectors, class At>
inline void scan6_columns(Wide<kVectors> /*wide*/, const Scan6Token token, float* state, int size,
                          const At at) {
  Vec read[kVectors] = {};
  for (int i = 0; i < size; ++i, state += size) {
    const Vec decay = splat(token.decay[i]);
    const Vec key = splat(token.key[i]);
    const Vec bonus = splat(token.bonus[i]);
    const Vec receptance = splat(token.receptance[i]);
    for (std::ptrdiff_t v = 0; v < kVectors; ++v) {
      const Vec old = at(state + v * kLanes);
      const Vec fresh = key * at(token.value + v * kLanes);
      read[v] = multiply_add(receptance, multiply_add(bonus, fresh, old), read[v]);
      at.put(state + v * kLanes, multiply_add(decay, old, fresh));
    }
  }
  for (std::ptrdiff_t v = 0; v < kVectors; ++v) at.put(token.out + v * kLanes, read[v]);
}

inline void scan6(const Scan6Token& token, float* state, int head_size) {
  for_columns(head_size,
              [&](auto wide, auto at) { scan6_columns(wide, token, state, head_size, at); });
}

/// out = removal^T S
template <int kVectors, class At>
inline void remove_columns(Wide<kVectors> /*wide*/, const float* removal, const float* state,
                           float* out, int size, const At at) {
  Vec removed[kVectors] = {};
  for (int i = 0; i < size; ++i, state += size) {
    const Vec amount = splat(removal[i]);
    for (std::ptrdiff_t v = 0; v < kVectors; ++v)
      removed[v] = multiply_add(amount, at(state + v * kLanes), removed[v]);
  }
  for (std::ptrdiff_t v = 0; v < kVectors; ++v) at.put(out + v * kLanes, removed[v]);
}

/// On entry, `token.out` holds removal^T S.
template <int kVectors, class At>
inline void update_columns(Wide<kVectors> /*wide*/, const Scan7Token token, float* state, int size,
                           const At at) {
  Vec restored[kVectors];
  for (std::ptrdiff_t v = 0; v < kVectors; ++v) restored[v] = splat(0) - at(token.out + v * kLanes);
  Vec read[kVectors] = {};
  for (int i = 0; i < size; ++i, state += size) {
    const Vec decay = splat(token.decay[i]);
    const Vec key = splat(token.key[i]);
    const Vec erase = splat(token.removal[i]) * splat(token.rate[i]);
    const Vec receptance = splat(token.receptance[i]);
    for (std::ptrdiff_t v = 0; v < kVectors; ++v) {
      const Vec change = multiply_add(erase, restored[v], key * at(token.value + v * kLanes));
      const Vec updated = multiply_add(decay, at(state + v * kLanes), change);
      at.put(state + v * kLanes, updated);
      read[v] = multiply_add(receptance, updated, read[v]);
    }
  }
  for (std::ptrdiff_t v = 0; v < kVectors; ++v) at.put(token.out + v * kLanes, read[v]);
}

inline void scan7(const Scan7Token& token, float* state, int head_size) {
  // Covers whole rows of a 64-wide head: enough sums to hide FMA latency, and sequential reads.
  for_columns<std::min(8, 64 / kLanes)>(head_size, [&](auto wide, auto at) {
    remove_columns(wide, token.removal, state, token.out, head_size, at);
  });
  for_columns(head_size,
              [&](auto wide, auto at) { update_columns(wide, token, state, head_size, at); });
}

inline void wkv7(const WkvRun& run) {
  const int size = run.head_size;
  float* decay = run.scratch[0];
  float* key = run.scratch[1];
  float* value = run.scratch[2];
  float* removal = run.scratch[3];
  float* rate = run.scratch[4];
  float* scanned = run.scratch[5];

  for (int t = 0; t < run.length; ++t) {
    Vec squares = splat(0);
    Vec bonus = splat(0);
    for_vectors(size, [&](auto at) {
      const Vec a = sigmoid(at(run.rate[t]) + at(run.rate_bias));
      const Vec kappa = at(run.key[t]) * at(run.removal_scale);
      const Vec k = at(run.key[t]) * mix(splat(1), a, at(run.key_rate));
      Vec v = at(run.value[t]);
      if (run.value_mix.data == nullptr) {
        at.put(run.first_value[t], v);
      } else {
        v = mix(v, at(run.first_value[t]), sigmoid(at(run.value_mix[t]) + at(run.value_bias)));
      }
      at.put(decay, exp(splat(kDecayScale) * sigmoid(at(run.decay[t]) + at(run.decay_bias))));
      at.put(key, k);
      at.put(value, v);
      at.put(removal, kappa);
      at.put(rate, a);
      squares = multiply_add(kappa, kappa, squares);
      bonus = multiply_add(at(run.receptance[t]) * k, at(run.bonus), bonus);
    });
    const Vec scale = activate(Activation::InverseLength, splat(total(squares)));
    for_vectors(size, [&](auto at) { at.put(removal, at(removal) * scale); });

    // A head's slice of a row is too short for the hardware prefetcher.
    if (t + 1 < run.length) {
      for (const Rows& rows : {run.receptance, run.key, run.value, run.decay, run.rate,
                               run.value_mix, run.first_value, run.gate, run.out}) {
        for (int i = 0; rows.data != nullptr && i < size; i += kCacheLine / sizeof(float))
          prefetch(rows[t + 1] + i);
      }
    }
    scan7({run.receptance[t], decay, key, value, removal, rate, scanned}, run.state, size);

    normalize(scanned, run.norm, scanned, size);
    bonus = splat(total(bonus));
    for_vectors(size, [&](auto at) {
      at.put(run.out[t], multiply_add(bonus, at(value), at(scanned)) * at(run.gate[t]));
    });
  }
}
