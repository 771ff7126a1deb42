#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "api/devices.hpp"
#include "base/progress.hpp"
#include "model/definition.hpp"
#include "text/template_choice.hpp"
#include "text/tokenizer.hpp"

namespace godwit {

/// An opened model. Only its indexes have been read so far.
struct ModelSource {
  Checkpoint checkpoint;
  std::string container;    ///< As in "GGUF, 1.6 MB, 87 tensors of F16, F32".
  std::uint64_t bytes = 0;  ///< Of the files that hold the weights.
  std::string name;         ///< What Model::name() gives.
  /// Every local file that belongs to it, so that a command can refuse to overwrite one.
  std::vector<std::filesystem::path> files;

  /// The content of the tokenizer file that a saved model carries, or null.
  std::shared_ptr<const ByteSource> carried_tokenizer;
  std::vector<std::string> carried_pieces;  ///< The vocabulary of a GGUF file, if it has one.
  /// Tokenizer files in the model's folder. They may belong to another model.
  std::vector<std::filesystem::path> nearby_tokenizers;
  /// The end-of-text token of the embedded vocabulary, if the file names one.
  std::optional<TokenId> end_token;
  /// What the names and metadata say about the chat template. The tensors add to this later.
  TemplateEvidence template_evidence;
  bool from_hub = false;            ///< If so, a tokenizer that it lacks is downloaded too.
  std::optional<Checkpoint> draft;  ///< Of ModelOptions::draft.
};

/// Opens a file, a folder, a short name, hf:OWNER/REPO[/FILE] or "demo", downloading it if need be.
/// An empty name means the default model.
ModelSource open_model(const std::string& name, const Progress& download = {},
                       const Notify& notify = {});

/// The file of a path, a short name or hf:OWNER/REPO/FILE, downloaded if need be.
std::filesystem::path locate_file(const std::string& name, const Progress& download,
                                  const Notify& notify);

/// Fetches the default model and returns its name. If that fails, it says why and returns "demo".
std::string default_or_demo(const Progress& download, const Notify& notify);

/// `given` if it is set, and otherwise what the model's files tell; in either case with `speakers`.
TemplateChoice choose_template(const ModelSource& source, const ModelInfo& model,
                               const std::optional<ChatTemplate>& given, const Speakers& speakers);

/// Reads the tokenizer in `file`. If `file` is empty, takes the first that fits of: the one
/// embedded in the model, those in its folder, the built-in ones, and one from the hub. Throws
/// InvalidArgument if none fits.
std::shared_ptr<const Tokenizer> choose_tokenizer(const ModelSource& source, const ModelInfo& model,
                                                  const std::filesystem::path& file = {});

/// The file that choose_tokenizer() reads. Null if it takes a built-in tokenizer or
/// `carried_pieces`.
std::shared_ptr<const ByteSource> tokenizer_file(const ModelSource& source, const ModelInfo& model,
                                                 const std::filesystem::path& file = {});

}  // namespace godwit
