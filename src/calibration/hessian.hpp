#pragma once

#include <span>
#include <vector>

#include "backend/cpu/gemm.hpp"
#include "base/thread_pool.hpp"
#include "godwit/hooks.hpp"

namespace godwit {

/// Threads, with a GEMM for each.
struct GemmPool {
  explicit GemmPool(int count) : threads(count), gemms(threads.size()) {}

  ThreadPool threads;
  std::vector<cpu::Gemm> gemms;
};

/// The sums of products of a matrix's inputs, which give the squared error of its outputs for any
/// change to its weights. Only blocks along the diagonal are kept: the rest would take far more
/// time, and far more text, to measure.
class Hessian {
 public:
  static constexpr int kBlock = 1024;

  explicit Hessian(int channels);

  /// Adds each buffer's rows to its Hessian.
  static void add(std::span<Hessian> hessians, std::span<const HostRows> buffers, GemmPool& pool);

  [[nodiscard]] int channels() const { return channels_; }
  /// The mean product of two channels of one block.
  [[nodiscard]] double mean(int a, int b) const;

 private:
  int channels_;
  std::ptrdiff_t pitch_;
  std::int64_t rows_ = 0;
  std::vector<float> sums_;  ///< [channel][channel of its block], up to the diagonal.
};

/// One block of a damped Hessian, factorised for GPTQ.
struct ErrorFeedback {
  /// The channels, least energetic first. They are rounded from last to first.
  std::vector<int> order;
  /// In `order`: [j][k] is the share of k's error that j makes up for, if k > j.
  std::vector<float> shares;
};

/// How errors in a matrix's weights reach its outputs.
struct ErrorModel {
  /// For inputs that are independent and alike.
  explicit ErrorModel(int channels) : costs(channels, 1) {}
  /// For the Hessian's inputs, each divided by its factor if there are any.
  ErrorModel(const Hessian& hessian, std::span<const float> factors, ThreadPool& threads);

  /// For each channel, the cost of a squared error that later channels have made up for.
  std::vector<float> costs;
  std::vector<ErrorFeedback> blocks;
};

}  // namespace godwit
