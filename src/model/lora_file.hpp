#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/peft_config.hpp"
#include "formats/tensor_file.hpp"

// Reads an adapter as its trainer saved it, whichever that was.

namespace godwit {

/// An adapter's file, and what lies beside it.
struct LoraFiles {
  TensorFile weights;
  std::optional<PeftConfig> config;
  std::optional<TensorFile> initial;               ///< PiSSA's factors before training.
  std::shared_ptr<const ByteSource> training_log;  ///< RWKV-PEFT's, which lists its arguments.
};

/// An adapter under the names, and in the orientation, of the official `.pth`.
struct Adapter {
  /// A matrix gains `up` [out, rank] times `down` [rank, in], scaled by alpha / `divisor`.
  struct Update {
    TensorView up;
    /// Unset for MiSS, where input i belongs to row `i mod rank`.
    std::optional<TensorView> down;
    float divisor = 1;
    std::optional<float> alpha;            ///< Unset if nothing tells it.
    std::optional<TensorView> magnitudes;  ///< DoRA's, to which the merged rows are scaled.
    bool tiled = false;  ///< Whether `up` has fewer rows than the matrix, and repeats.
  };
  struct Whole {
    std::string stored;  ///< Its name in `file`.
    bool transposed = false;
  };

  std::shared_ptr<const TensorFile> file;
  std::string_view method = "LoRA";
  bool web_rwkv = false;                  ///< Whether it merges by web-rwkv's rules.
  std::string alpha_source;               ///< Where the alphas come from, or why there are none.
  std::map<std::string, Update> updates;  ///< By the matrix's name.
  std::map<std::string, Whole> wholes;

  /// A tensor of the file. Throws BadFormat for integers, NaN and infinity.
  [[nodiscard]] TensorView read(const Whole& whole) const;
};

/// `version` is that of the model. Throws Unsupported, by name, for a kind that Godwit cannot
/// merge.
Adapter read_adapter(const LoraFiles& files, int version);

/// Throws InvalidArgument, saying which file is missing.
[[noreturn]] void refuse_pissa_without_start(const std::string& file);

}  // namespace godwit
