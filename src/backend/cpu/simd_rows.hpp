// Part of simd_kernels.hpp: element-wise work and reductions on one row.

inline void map(Map::Function function, Activation activation, const float* a, const float* b,
                const float* c, float* out, int size) {
  if (function == Map::Function::Mix && activation == Activation::None) {  // The hot case.
    for_vectors(size, [=](auto at) { at.put(out, mix(at(a), at(b), at(c))); });
    return;
  }
  for_vectors(size, [=](auto at) {
    const Vec value = function == Map::Function::Mix ? mix(at(a), at(b), at(c))
                                                     : multiply_add(at(a), at(b), at(c));
    at.put(out, activate(activation, value));
  });
}

inline void multiply(const float* a, const float* b, float* out, int size) {
  for_vectors(size, [=](auto at) { at.put(out, at(a) * at(b)); });
}

inline float sum(const float* in, int size) {
  Vec sums = splat(0);
  for_vectors(size, [&](auto at) { sums = sums + at(in); });
  return total(sums);
}

inline void normalize(const float* in, const NormVectors& norm, float* out, int size) {
  const Vec mean = splat(sum(in, size) / static_cast<float>(size));
  Vec squares = splat(0);
  for_vectors(size, [&](auto at) {
    const Vec centred = at.only(at(in) - mean);
    squares = multiply_add(centred, centred, squares);
  });
  const Vec scale = splat(1 / std::sqrt(total(squares) / static_cast<float>(size) + norm.epsilon));
  for_vectors(size, [&](auto at) {
    at.put(out, multiply_add((at(in) - mean) * scale, at(norm.weight), at(norm.bias)));
  });
}

inline float peak(const float* in, int size) {
  Vec largest = splat(-INFINITY);
  Vec poison = splat(0);  // Times zero, NaN and infinity give NaN.
  const auto take = [&](Vec values) {
    largest = max(largest, values);
    poison = multiply_add(max(splat(0), values), splat(0), poison);
  };
  int i = 0;
  for (; i + kLanes <= size; i += kLanes) take(load(in + i));
  for (; i < size; ++i) take(splat(in[i]));
  std::array<float, kLanes> lanes{};
  store(lanes.data(), largest);
  return *std::max_element(lanes.begin(), lanes.end()) + total(poison);
}

inline void exponentiate(const float* in, float peak, float scale, float* out, int size) {
  for_vectors(size, [=](auto at) { at.put(out, exp((at(in) - splat(peak)) * splat(scale))); });
}
