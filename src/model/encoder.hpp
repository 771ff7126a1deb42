#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/thread_pool.hpp"
#include "formats/read_buffer.hpp"
#include "model/definition.hpp"

namespace godwit {

/// Converts tensors to their weights' encodings, a few megabytes at a time, and checks their range.
class WeightEncoder {
 public:
  /// Gets whole rows, in order. `first_row` is a multiple of Weight::kRowBlock.
  using Sink = std::function<void(int first_row, std::span<const std::byte> rows)>;

  /// `equalised` are the sets that the sources' scalings name.
  WeightEncoder(const Checkpoint& checkpoint, int threads,
                std::span<const ChannelSet> equalised = {});

  [[nodiscard]] const Checkpoint::Factors& factors() const { return factors_; }

  void encode(const WeightSource& source, const WeightSpec& spec, const Sink& sink);

 private:
  void check_range(std::span<const float> values, const WeightSpec& spec) const;
  void encode_values(std::span<const float> values, const WeightSpec& spec, std::byte* out) const;
  [[noreturn]] void refuse(const WeightSpec& spec, float value) const;

  const Checkpoint& checkpoint_;
  Checkpoint::Factors factors_;
  ThreadPool pool_;
  ReadBuffer buffer_{pool_};
  std::vector<std::vector<float>> scratch_;  ///< One for each thread.
  std::vector<std::byte> staging_;
};

}  // namespace godwit
