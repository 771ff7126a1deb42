#pragma once

#include "backend/cuda/kernels/common.cuh"
#include "backend/cuda/kernels/megakernel.hpp"

// One warp of each of the megakernel's blocks prefetches the block's weights into L2, so that the
// memory stays busy while the others wait for their inputs. It keeps just below the memory's
// bandwidth: a burst would fill the queues, and delay the very values that they wait for.

namespace godwit::cuda::mega {

/// How many bytes of its weights a block has read. It lives in shared memory, and wraps around.
class Progress {
 public:
  // For the one thread that reports: `bytes` of the present matrix, or all of it.
  __device__ void report(int bytes) { atomicExch(&read_, passed_ + bytes); }
  __device__ void pass(int bytes) { atomicExch(&read_, passed_ += bytes); }

  /// Called by a whole warp.
  __device__ unsigned read() {
    return __shfl_sync(kAllLanes, lane_index() == 0 ? atomicOr(&read_, 0) : 0, 0);
  }

 private:
  unsigned passed_ = 0;
  unsigned read_ = 0;
};

/// Called by a whole warp, with the same stretches that the block then reads and reports.
class Prefetcher {
 public:
  __device__ Prefetcher(const Pace& pace, Progress& progress)
      : pace_(pace), progress_(progress), due_(clock()) {}

  __device__ void take(const std::byte* start, int bytes) {
    for (int done = 0; done < bytes;) {
      const auto lead = static_cast<int>(passed_ + done - progress_.read());
      const auto now = static_cast<unsigned>(__shfl_sync(kAllLanes, clock(), 0));
      if (lead < 0) {
        done += -lead & -kCacheLine | kCacheLine;
      } else if (lead <= pace_.lead && static_cast<int>(now - due_) >= 0) {
        if (pace_.grain == 0) {
          if (lane_index() == 0) prefetch(start + done, min(bytes - done, kPaceBytes));
        } else {
          for (int own = lane_index() * pace_.grain; own < min(bytes - done, kPaceBytes); own += kWarp * pace_.grain)
            prefetch_line(start + done + own);
        }
        done += kPaceBytes;
        // Time that was lost is not made up for, beyond one turn.
        due_ = static_cast<int>(now - due_) > pace_.cycles ? now : due_ + pace_.cycles;
      }
    }
    passed_ += bytes;
  }

 private:
  Pace pace_;
  Progress& progress_;
  unsigned due_;
  unsigned passed_ = 0;
};

}  // namespace godwit::cuda::mega
