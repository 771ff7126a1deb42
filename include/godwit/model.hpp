#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "godwit/chat.hpp"
#include "godwit/device.hpp"
#include "godwit/export.h"
#include "godwit/hooks.hpp"
#include "godwit/lora.hpp"
#include "godwit/model_info.hpp"
#include "godwit/model_state.hpp"
#include "godwit/options.hpp"

namespace godwit {

/// How a model is loaded. docs/cli.md describes the flag of each field.
struct ModelOptions {
  std::string device = "auto";  ///< Or "economical", "cpu", "cuda[:N]", "webgpu[:N]".
  int threads = 0;              ///< 0 uses every processor that is available to the process.
  std::string instruction_set;  ///< Empty selects the best that the processor supports.
  /// This many of the last layers run on the GPU, and the rest on the CPU.
  int gpu_layers = kAllLayers;
  /// Keeps the embedding table off the GPU. Splitting the layers does so too.
  bool embed_on_cpu = false;
  /// The most prefill tokens in a step. 0 picks a number for the device.
  int token_chunk_size = 0;

  Precision precision = Precision::Fp16;
  /// Unset is int16 on CUDA and fp32 elsewhere. Fp16 needs every layer on a GPU.
  std::optional<Precision> state_precision;
  Quantisation quantisation;
  std::vector<Lora> loras;          ///< Merged in this order.
  std::filesystem::path state;      ///< A tuned or saved state for every sequence to start from.
  std::filesystem::path tokenizer;  ///< Empty chooses it from the model.
  std::vector<Hook> hooks;
  std::optional<ChatTemplate> chat_template;  ///< Unset chooses it from the model.
  Speakers speakers;
  /// A small model with the same vocabulary, which guesses tokens for this one. It is named as a
  /// Model is, and is loaded on the same device, without adapters, hooks or added quantisation.
  std::string draft;
  /// The reranker that belongs to an embedder. It is named as a Model is.
  std::string reranker;

  /// Receives notices for the user, a sentence or two each.
  std::function<void(const std::string&)> notify;
  /// These are called with the number of bytes done so far.
  std::function<void(std::uint64_t done, std::uint64_t total)> download_progress, load_progress;
};

/// A loaded model and its tokenizer. Copies share them. Thread-safe.
class GODWIT_API Model {
 public:
  struct Parts;

  /// `name` is a file, a folder, a short name, hf:OWNER/REPO[/FILE] or "demo". Throws Error.
  explicit Model(const std::string& name, const ModelOptions& options = {});
  explicit Model(std::shared_ptr<const Parts> parts);

  /// Its file's name without the extension, or the name of its Hugging Face folder.
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const ModelInfo& info() const;
  [[nodiscard]] const ChatTemplate& chat_template() const;
  [[nodiscard]] const DeviceInfo& device() const;

  [[nodiscard]] std::vector<std::int32_t> tokenize(std::string_view text) const;
  /// The bytes may end inside a character.
  [[nodiscard]] std::string detokenize(std::span<const std::int32_t> tokens) const;

  /// Reads a saved or tuned state. A state of another model is refused.
  [[nodiscard]] ModelState load_state(const std::filesystem::path& file) const;
  /// The file is written atomically. `note` is any UTF-8 text to keep with the state.
  void save_state(const ModelState& state, const std::filesystem::path& file,
                  const std::string& note = {}) const;
  /// The inverse of ModelState::values().
  [[nodiscard]] ModelState make_state(std::vector<float> values) const;

  [[nodiscard]] const Parts& parts() const { return *parts_; }

 private:
  std::shared_ptr<const Parts> parts_;
};

/// One sequence, advanced by the caller. For one thread at a time.
class GODWIT_API Session {
 public:
  explicit Session(const Model& model);
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Processes one token or more, and returns the logits of the next. If any token is out of range,
  /// none is processed.
  std::vector<float> feed(std::span<const std::int32_t> tokens);

  /// As feed(), but returns a row of logits for each token.
  std::vector<float> feed_all(std::span<const std::int32_t> tokens);

  /// Returns to the model's initial state.
  void reset();
  /// A copy, which other sessions and requests can start from.
  [[nodiscard]] ModelState state();
  /// A state of another model is refused.
  void set_state(const ModelState& state);
  void save_state(const std::filesystem::path& file);
  /// Takes a saved state, or a tuned one.
  void load_state(const std::filesystem::path& file);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace godwit
