#pragma once

#include "backend/cuda/kernels/state.cuh"

// The format of the int16 state, with deferred writes.
//
// A head's matrix S[value, key] is stored as 16-bit codes with an fp32 scale for each key. A decay
// acts on a whole key, so it changes the scale and rounds nothing. Every version's update is
//
//   S ← S diag(decay) + removed eraseᵀ + value keyᵀ
//
// where RWKV-7 has removed = S removal, and earlier versions have zeros. A decode step leaves the
// codes alone and appends those five vectors to a log. Only a step that finds the log full merges
// it into the codes, and it does so before it appends. So the newest token is always in the log,
// and a smaller size gives the matrix as it was some tokens earlier. All the logs of a slot have
// the same size.
//
// In every vector here, lane l of a warp has the elements 2l and 2l + 1.

namespace godwit::cuda {

constexpr int kLogTokens = 4;
constexpr int kKeyQuads = kHead / 4;

enum LogTerm { kEraseTerm, kKeyTerm, kRemovedTerm, kValueTerm, kLogTerms };

struct LogEntry {
  uint4 terms[kWarp];  ///< A word for each LogTerm, as compand() gives it.
  /// Two halves of 1 - decay, which fp16 holds well even for a decay close to 1.
  unsigned leaks[kWarp];
};

struct alignas(kCacheLine) LogHeader {
  int size;
  Floats<kLogTerms> scales[kLogTokens];
};

/// Where one head's parts are. Each kind of part has those of all of a layer's heads side by side,
/// so that neighbouring blocks read and write long stretches. Zeros are the blank state.
class Int16Head {
 public:
  /// Each word has a lane's two values for one key.
  using Codes = uint4[kKeyQuads][kWarp];

  __device__ Int16Head(std::byte* layer, int heads, int head)
      : layer_(layer), heads_(heads), head_(head) {}
  /// For a grid with the heads along x.
  __device__ Int16Head(const StatePart& state, int slot)
      : Int16Head(at<std::byte>(state, slot), gridDim.x, blockIdx.x) {}

  [[nodiscard]] __device__ Codes& codes() const { return part<Codes>(0); }
  [[nodiscard]] __device__ Floats<kHead>& scales() const { return part<Floats<kHead>>(kScales); }
  [[nodiscard]] __device__ LogHeader& header() const { return part<LogHeader>(kHeader); }
  [[nodiscard]] __device__ LogEntry& entry(int n) const {
    return part<LogEntry>(kEntries + n * sizeof(LogEntry));
  }

  /// Called by a warp, to bring all that a decode step reads into L2.
  __device__ void prefetch_lines() const {
    const auto fetch = [](const auto& part) {
      for (unsigned at = lane_index() * kCacheLine; at < sizeof part; at += kWarp * kCacheLine)
        prefetch_line(reinterpret_cast<const std::byte*>(&part) + at);
    };
    fetch(codes());
    fetch(scales());
    for (int n = header().size; n-- > 0;) fetch(entry(n));
  }

 private:
  static constexpr unsigned kScales = sizeof(Codes);
  static constexpr unsigned kHeader = kScales + sizeof(Floats<kHead>);
  static constexpr unsigned kEntries = kHeader + sizeof(LogHeader);
  static_assert(kEntries + kLogTokens * sizeof(LogEntry) == kInt16HeadBytes);

  template <class T>
  [[nodiscard]] __device__ T& part(unsigned earlier_bytes) const {
    return reinterpret_cast<T*>(layer_ + earlier_bytes * heads_)[head_];
  }

  std::byte* layer_;
  unsigned heads_, head_;
};

constexpr float kMostCode = 32767;

/// The largest magnitude in a warp's vector. It is never 0, and not finite if any element is not.
__device__ inline float largest_of(Pair values) {
  constexpr float kLeast = 1e-25F;
  return __uint_as_float(warp_max(
      max(max(magnitude_bits(values[0]), magnitude_bits(values[1])), magnitude_bits(kLeast))));
}

/// One instruction, where __fdividef() takes several to allow for subnormal numbers.
__device__ inline float reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

/// Rounds values · factor to two int16.
__device__ inline unsigned codes_of(Pair values, float factor) {
  constexpr float kRounder = 0x1.8p23F;  // A sum with this has the integer in its low bits.
  return __byte_perm(__float_as_uint(fmaf(values[0], factor, kRounder)),
                     __float_as_uint(fmaf(values[1], factor, kRounder)), 0x5410);
}

__device__ inline Pair values_of(unsigned codes) {
  return {static_cast<float>(static_cast<short>(codes)),
          static_cast<float>(static_cast<int>(codes) >> 16)};
}

/// Called by a warp with the values of one key, which become about values_of(result) · scale.
__device__ inline unsigned quantise(Pair values, float& scale) {
  const float largest = largest_of(values);
  scale = largest * (1 / kMostCode);
  return codes_of(values, kMostCode * reciprocal(largest));
}

/// Called by a warp with a logged vector, which becomes about expand(result) · scale. The codes are
/// square roots, which keeps small elements precise beside an outlier. In fp16, a log would add
/// eight times as much error to the logits.
__device__ inline unsigned compand(Pair values, float& scale) {
  const float largest = largest_of(values);
  scale = largest * (1 / kMostCode / kMostCode);
  for (int i = 0; i < 2; ++i) values[i] *= rsqrtf(fmaxf(fabsf(values[i]), 1e-37F));
  return codes_of(values, kMostCode * rsqrtf(largest));
}

__device__ inline Pair expand(unsigned codes) {
  const Pair roots = values_of(codes);
  return {roots[0] * fabsf(roots[0]), roots[1] * fabsf(roots[1])};
}

/// What one token adds to the log.
struct TokenUpdate {
  Pair decay;
  Pair terms[kLogTerms];
};

/// For each key, the weights of its codes and of each logged `removed` and `value`. It lives in
/// shared memory.
struct KeyWeights {
  Floats<2 * kLogTokens> of_terms[kHead];
  float of_codes[kHead];
};

/// A lane's share of a log of at most kMost entries. With the decays that follow each token folded
/// into its erase and key, and all of them into the scales,
///
///   S = codes diag(scales) + Σ (removed eraseᵀ + value keyᵀ)
///
/// Entries past the log's size are zeros, so that no loop over them needs a branch.
template <int kMost>
class TokenLog {
 public:
  TokenLog() = default;
  /// An empty log.
  __device__ explicit TokenLog(Pair scales) : scales_(scales), by_key_(), by_value_(), size_(0) {}

  __device__ TokenLog(const Int16Head& head, int size)
      : scales_(load<2>(head.scales().lane + 2 * lane_index())), size_(size) {
    uint4 terms[kMost] = {};
    unsigned leaks[kMost] = {};
    Floats<kLogTerms> scales[kMost] = {};
#pragma unroll
    for (int n = 0; n < kMost; ++n) {
      if (n >= size) continue;
      terms[n] = __ldcs(head.entry(n).terms + lane_index());
      leaks[n] = __ldcs(head.entry(n).leaks + lane_index());
      scales[n] = head.header().scales[n];
    }
    Pair decay{1, 1};
#pragma unroll
    for (int n = kMost - 1; n >= 0; --n) {
      by_key_[2 * n] =
          times(expand(terms[n].x), decay, scales[n][kEraseTerm] * scales[n][kRemovedTerm]);
      by_key_[2 * n + 1] =
          times(expand(terms[n].y), decay, scales[n][kKeyTerm] * scales[n][kValueTerm]);
      by_value_[2 * n] = expand(terms[n].z);
      by_value_[2 * n + 1] = expand(terms[n].w);
      const Pair leak = widen(bit_cast<Halves<2>>(leaks[n]));
      for (int i = 0; i < 2; ++i) decay[i] -= decay[i] * leak[i];
    }
    scales_ = times(scales_, decay, 1);
  }

  /// S probe = codes · for_codes(probe) + product(probe)
  [[nodiscard]] __device__ Pair for_codes(Pair probe) const { return times(probe, scales_, 1); }

  [[nodiscard]] __device__ Pair product(Pair probe) const {
    Pair sum{};
#pragma unroll
    for (int n = 0; n < 2 * kMost; ++n) {
      const float weight = dot(by_key_[n], probe);
      for (int i = 0; i < 2; ++i) sum[i] += by_value_[n][i] * weight;
    }
    return sum;
  }

  /// Writes the weights of this lane's keys.
  __device__ void weigh(KeyWeights& weights) const {
    for (int i = 0; i < 2; ++i) {
      Floats<2 * kMost> own;
#pragma unroll
      for (int n = 0; n < 2 * kMost; ++n) own[n] = by_key_[n][i];
      weights.of_terms[2 * lane_index() + i] = own;
    }
    store(weights.of_codes + 2 * lane_index(), scales_);
  }

  /// This lane's two values of S at one key.
  [[nodiscard]] __device__ Pair state_at(const KeyWeights& weights, int key, unsigned codes) const {
    const Floats<2 * kMost> of_terms = weights.of_terms[key];
    Pair values = values_of(codes);
    for (int i = 0; i < 2; ++i) {
      values[i] *= weights.of_codes[key];
#pragma unroll
      for (int n = 0; n < 2 * kMost; ++n) values[i] = fmaf(by_value_[n][i], of_terms[n], values[i]);
    }
    return values;
  }

  /// Called by one warp. It changes only the log in memory.
  __device__ void append(const Int16Head& head, const TokenUpdate& token) const {
    static_assert(kMost < kLogTokens);
    unsigned words[kLogTerms];
    Floats<kLogTerms> scales;
#pragma unroll
    for (int n = 0; n < kLogTerms; ++n) words[n] = compand(token.terms[n], scales[n]);
    const Pair leaks{1 - token.decay[0], 1 - token.decay[1]};
    __stcs(head.entry(size_).terms + lane_index(), bit_cast<uint4>(words));
    __stcs(head.entry(size_).leaks + lane_index(), bit_cast<unsigned>(narrow(leaks)));
    if (lane_index() > 0) return;
    head.header().scales[size_] = scales;
    head.header().size = size_ + 1;
  }

 private:
  __device__ static Pair times(Pair left, Pair right, float factor) {
    return {left[0] * right[0] * factor, left[1] * right[1] * factor};
  }

  Pair scales_;
  Pair by_key_[2 * kMost];    ///< Each entry's erase and key, with the scales of all four terms.
  Pair by_value_[2 * kMost];  ///< Each entry's removed and value.
  int size_;
};

}  // namespace godwit::cuda
