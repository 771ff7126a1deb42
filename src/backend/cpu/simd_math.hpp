// Part of simd_kernels.hpp: loops over any length, and functions of vectors.

/// Accesses a full vector at one offset in any array.
struct Whole {
  int offset;

  Vec operator()(const float* array) const { return load(array + offset); }
  void put(float* array, Vec value) const { store(array + offset, value); }
  [[nodiscard]] static Vec only(Vec value) { return value; }
};

/// Accesses the partial vector at the end of any array.
struct Tail {
  int offset;
  int count;

  Vec operator()(const float* array) const { return load(array + offset, count); }
  void put(float* array, Vec value) const { store(array + offset, value, count); }
  [[nodiscard]] Vec only(Vec value) const { return keep_first(value, count); }
};

/// Calls `body` with each Whole of [0, size), and then with the Tail, if there is one.
template <class Body>
inline void for_vectors(int size, const Body& body) {
  int offset = 0;
  for (; offset + kLanes <= size; offset += kLanes) body(Whole{offset});
  if (offset < size) body(Tail{offset, size - offset});
}

inline Vec mix(Vec from, Vec to, Vec amount) { return multiply_add(to - from, amount, from); }

/// Within 2 ulp. Gives 0 from about e^-87.7 down, saturates at e^88, and keeps NaN.
inline Vec exp(Vec x) {
  x = min(splat(88.0F), max(splat(-88.0F), x));
  // x = n ln 2 + r. Adding this constant rounds n and leaves n + 127 in the lowest bits.
  const Vec rounder = splat(0x1.8p23F + 127);
  const Vec biased = multiply_add(x, splat(0x1.715476p0F), rounder);
  const Vec n = biased - rounder;
  const Vec r = multiply_add(n, splat(-0x1.7f7d1cp-20F), multiply_add(n, splat(-0x1.62e4p-1F), x));
  Vec series = splat(1.0F / 5040);
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = multiply_add(series, r, splat(term));
  }
  return series * bits_to_exponent(biased);
}

inline Vec sigmoid(Vec x) {
  // The cap keeps results, and their products, clear of the slow subnormal range.
  return splat(1) / (splat(1) + exp(min(splat(60.0F), splat(0) - x)));
}

inline Vec activate(Activation activation, Vec x) {
  switch (activation) {
    case Activation::None: break;
    case Activation::Sigmoid: return sigmoid(x);
    case Activation::Tanh: return multiply_add(sigmoid(x + x), splat(2), splat(-1));
    case Activation::Silu: return x * sigmoid(x);
    case Activation::Relu: return max(splat(0), x);
    case Activation::ReluSquared: return max(splat(0), x) * max(splat(0), x);
    case Activation::Exp: return exp(x);
    case Activation::Decay: return exp(splat(0) - exp(x));
    case Activation::InverseLength: return splat(1) / max(splat(kMinLength), sqrt(x));
  }
  return x;
}
