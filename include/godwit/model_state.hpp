#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "godwit/export.h"

namespace godwit {

/// The recurrent state of a sequence, in host memory. It is immutable, and copies share it. Model
/// reads and writes its files.
class GODWIT_API ModelState {
 public:
  struct Data;

  explicit ModelState(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  /// Layer by layer, as docs/formats.md says.
  [[nodiscard]] std::span<const float> values() const;
  /// The tokens processed since the initial state of its request. Empty for a tuned state.
  [[nodiscard]] std::span<const std::int32_t> tokens() const;
  /// The text that was saved with it.
  [[nodiscard]] const std::string& note() const;

  [[nodiscard]] const Data& data() const { return *data_; }

 private:
  std::shared_ptr<const Data> data_;
};

}  // namespace godwit
