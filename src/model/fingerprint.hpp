#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "model/checkpoint.hpp"

namespace godwit {

/// Tells models apart, whatever their container and quantisation. It has a digest of the norms and
/// token-shift vectors, which are never quantised, and samples of every matrix and of the state
/// that the model's file carries. docs/formats.md defines it. Copies are cheap.
class Fingerprint {
 public:
  struct Samples;

  /// From what vectors() and samples() gave. Without samples, as in the first state files, only the
  /// vectors are compared. Throws BadFormat, naming `file`, for samples that are malformed.
  explicit Fingerprint(std::string vectors = {}, std::string_view samples = {},
                       const std::string& file = {});

  [[nodiscard]] const std::string& vectors() const { return vectors_; }
  /// As text for a file's metadata.
  [[nodiscard]] std::string samples() const;
  /// Of the vectors and the sampled weights. Unlike difference_from(), it allows for no noise.
  [[nodiscard]] std::string digest() const;

  /// Nothing if the two are one model. Otherwise what differs, as in "its matrices differ".
  [[nodiscard]] std::optional<std::string> difference_from(const Fingerprint& other) const;

 private:
  friend Fingerprint fingerprint_of(const Checkpoint& checkpoint);

  std::string vectors_;
  std::shared_ptr<const Samples> samples_;
};

/// Reads the vectors and two rows of each matrix. Merged adapters are included. A state that
/// replaced the file's own is not, since loading a saved state replaces it too.
Fingerprint fingerprint_of(const Checkpoint& checkpoint);

}  // namespace godwit
