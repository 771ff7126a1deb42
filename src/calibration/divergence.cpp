#include "calibration/divergence.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace godwit {
namespace {

double log_total_of(std::span<const float> logits) {
  const float peak = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - peak);
  return peak + std::log(total);
}

/// The exact model's distributions for one step.
class ExactRows {
 public:
  explicit ExactRows(ThreadPool& threads) : threads_(threads) {}

  void set(const HostRows& rows) {
    shares_.resize(rows.size() * rows.width);
    entropies_.resize(rows.size());
    threads_.run(std::ssize(rows), [&](std::int64_t row, int) {
      const double log_total = log_total_of(rows[row]);
      entropies_[row] = 0;
      for (std::size_t i = 0; i < rows.width; ++i) {
        const double surprise = log_total - rows[row][i];
        const float share = shares_[row * rows.width + i] = static_cast<float>(std::exp(-surprise));
        entropies_[row] += share * surprise;
      }
    });
  }

  /// The sum over the rows.
  [[nodiscard]] double divergence(const HostRows& rows) const {
    std::vector<double> each(rows.size());
    threads_.run(std::ssize(rows), [&](std::int64_t row, int) {
      const double log_total = log_total_of(rows[row]);
      double cross = 0;
      for (std::size_t i = 0; i < rows.width; ++i)
        cross += shares_[row * rows.width + i] * (log_total - rows[row][i]);
      each[row] = cross - entropies_[row];
    });
    return std::reduce(each.begin(), each.end());
  }

 private:
  ThreadPool& threads_;
  std::vector<float> shares_;
  std::vector<double> entropies_;
};

}  // namespace

std::vector<double> divergences(const Stage& head, Activations& exact, std::span<Variant> variants,
                                ThreadPool& threads) {
  ExactRows reference(threads);
  std::vector<double> means(variants.size());
  double* mean = nullptr;  // Null for the exact model.
  const HostCallback watch = [&](std::span<const HostRows> logits) {
    if (mean == nullptr) return reference.set(logits[0]);
    *mean += reference.divergence(logits[0]) / static_cast<double>(exact.tokens.size());
  };
  const auto bind = [&](const Weights& weights) {
    return std::make_shared<StageRunner>(head, weights, std::vector{head.logits()}, watch);
  };
  const std::shared_ptr<StageRunner> own = bind(head.weights());
  std::vector<std::shared_ptr<StageRunner>> runners;
  for (const Variant& variant : variants)
    runners.push_back(variant.head.empty() ? own : bind(variant.head));
  for (std::size_t row = 0; row < exact.tokens.size(); row += own->step_rows()) {
    mean = nullptr;
    own->step(exact, row);
    for (std::size_t n = 0; n < variants.size(); ++n) {
      mean = &means[n];
      runners[n]->step(variants[n].activations, row);
    }
  }
  return means;
}

}  // namespace godwit
