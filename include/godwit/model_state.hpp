#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "godwit/export.h"

namespace godwit {

/// All that a model remembers of a sequence, in host memory. It never changes, and copies share it.
/// Model reads and writes its files.
class GODWIT_API ModelState {
 public:
  struct Data;

  explicit ModelState(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  /// Layer by layer, as docs/formats.md says.
  [[nodiscard]] std::span<const float> values() const;
  /// What it has read since the state that its request started from. Empty for a tuned state.
  [[nodiscard]] std::span<const std::int32_t> tokens() const;
  /// What was saved with it.
  [[nodiscard]] const std::string& note() const;

  [[nodiscard]] const Data& data() const { return *data_; }

 private:
  std::shared_ptr<const Data> data_;
};

}  // namespace godwit
