#pragma once

#include "backend/cuda/kernels/int16_head.cuh"

namespace godwit::cuda {

/// A log with room for another token.
using OpenLog = TokenLog<kLogTokens - 1>;

/// A head's codes during one decode step. The block's first kWarps warps make each call, and meet
/// at the barrier kBarrier. They divide the keys, and the first has the log and the token's
/// vectors.
template <int kWarps, int kBarrier = 0>
class Int16Codes {
 public:
  Int16Codes() = default;
  __device__ explicit Int16Codes(const Int16Head& head) {
#pragma unroll
    for (int n = 0; n < kKeys; n += 4) {
      const uint4 quad = __ldcs(own_quad(head, n));
      memcpy(codes_ + n, &quad, sizeof quad);
    }
  }

  /// Reads a log of this size. A full one is first merged into the codes, here and in memory.
  [[nodiscard]] __device__ OpenLog open_log(const Int16Head& head, int size) {
    if (size < kLogTokens) return warp() == 0 ? OpenLog(head, size) : OpenLog();

    __shared__ KeyWeights weights;
    __shared__ Floats<kHead> scales;
    const TokenLog<kLogTokens> log(head, kLogTokens);
    if (2 * lane_index() / kKeys == warp()) log.weigh(weights);
    __syncwarp();
#pragma unroll
    for (int n = 0; n < kKeys; n += 4) {
      Quad fresh;
      unsigned* codes = codes_ + n;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        codes[i] = quantise(log.state_at(weights, warp() * kKeys + n + i, codes[i]), fresh[i]);
      __stcs(own_quad(head, n), uint4{codes[0], codes[1], codes[2], codes[3]});
      if (lane_index() == 0) store(scales.lane + warp() * kKeys + n, fresh);
    }
    sync_warps<kWarps, kBarrier>();
    const Pair own = load<2>(scales.lane + 2 * lane_index());
    if (warp() == 0) store(head.scales().lane + 2 * lane_index(), own);
    return OpenLog(own);
  }

  /// Replaces each of the first warp's probes, which have a number for each key, with S probe.
  template <int kProbes>
  __device__ void multiply(const OpenLog& log, Pair (&probes)[kProbes]) const {
    __shared__ Floats<kHead> scaled[kProbes];
    __shared__ Floats<2 * kProbes> sums[kWarps][kWarp];
    const int lane = lane_index();
    if (warp() == 0) {
      for (int p = 0; p < kProbes; ++p) store(scaled[p].lane + 2 * lane, log.for_codes(probes[p]));
    }
    sync_warps<kWarps, kBarrier>();
    Floats<2 * kProbes> own{};
#pragma unroll
    for (int n = 0; n < kKeys; n += 4) {
      for (int p = 0; p < kProbes; ++p) {
        const Quad probe = load<4>(scaled[p].lane + warp() * kKeys + n);
        for (int i = 0; i < 8; ++i)
          own[2 * p + i % 2] += values_of(codes_[n + i / 2])[i % 2] * probe[i / 2];
      }
    }
    if (warp() == 0) {
#pragma unroll
      for (int p = 0; p < kProbes; ++p) probes[p] = log.product(probes[p]);
    } else {
      sums[warp()][lane] = own;
    }
    sync_warps<kWarps, kBarrier>();
    if (warp() > 0) return;
#pragma unroll
    for (int other = 0; other < kWarps; ++other) {
      if (other > 0) own = sums[other][lane];
      for (int i = 0; i < 2 * kProbes; ++i) probes[i / 2][i % 2] += own[i];
    }
  }

 private:
  static constexpr int kKeys = kHead / kWarps;

  __device__ static int warp() { return threadIdx.x / kWarp; }
  __device__ static uint4* own_quad(const Int16Head& head, int key) {
    return head.codes()[warp() * kKeys / 4] + key / 4 * kWarp + lane_index();
  }

  unsigned codes_[kKeys];
};

}  // namespace godwit::cuda
