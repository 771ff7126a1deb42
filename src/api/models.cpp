#include "api/models.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include <embedded/demo_model.hpp>
#include <fmt/format.h>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "hub/hub.hpp"

namespace godwit {
namespace {
namespace fs = std::filesystem;

using Source = std::shared_ptr<const ByteSource>;

Source demo_model() { return memory_source("the demo model", {embedded::demo_model()}); }

Source fetch(std::string_view name, const Progress& download) {
  return map_file(Hub(HubConfig::from_environment()).fetch(name, download));
}

Source fetch_default(const Progress& download, const Notify& notify) {
  try {
    return fetch(kDefaultModel, download);
  } catch (const Error& error) {
    if (notify) {
      notify(fmt::format("Cannot fetch the default model, {}: {}", kDefaultModel, error.what()));
      notify(
          "Going on with the demo model, a tiny built-in one that writes English but knows "
          "little.");
    }
    return demo_model();
  }
}

fs::path only_checkpoint_in(const fs::path& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string file = entry.path().filename().string();
    if (is_checkpoint(file)) files.push_back(file);
  }
  if (error) fail(ErrorCode::Io, "cannot list {}: {}", folder.string(), error.message());
  if (files.size() == 1) return folder / files.front();
  if (files.empty()) {
    fail(ErrorCode::NotFound, "the folder {} holds no checkpoint. Name a .pth or .st file.",
         folder.string());
  }
  std::ranges::sort(files);
  fail(ErrorCode::InvalidArgument, "the folder {} holds several checkpoints. Name one of: {}.",
       folder.string(), fmt::join(files, ", "));
}

Source find_model(const std::string& name, const Progress& download, const Notify& notify) {
  if (name.empty()) return fetch_default(download, notify);
  // Names come before paths, so that they mean the same in every folder; ./NAME is the path.
  if (name == "demo") return demo_model();
  if (is_hub_name(name)) return fetch(name, download);
  std::error_code ignored;
  if (fs::is_directory(name, ignored)) return map_file(only_checkpoint_in(name));
  if (fs::status(name, ignored).type() == fs::file_type::not_found) {
    fail(ErrorCode::NotFound,
         "{} does not exist, and is no model name. Give the path of a .pth or .st file, "
         "hf:OWNER/REPO/FILE, or a name that `godwit models` lists.",
         name);
  }
  return map_file(name);
}

/// Models pad their vocabularies to a round size, but not by more than this.
bool fits(int tokenizer_size, int model_size) {
  return tokenizer_size <= model_size && model_size <= round_up(tokenizer_size, 1024);
}

}  // namespace

ModelSource open_model(const std::string& name, const Progress& download, const Notify& notify) {
  const TensorFile file = open_tensor_file(find_model(name, download, notify));
  std::set<std::string_view> types;
  for (const auto& [key, tensor] : file.tensors) types.insert(name_of(tensor.dtype));
  return {read_checkpoint(file),
          fmt::format("{}, {}, {} tensors of {}", name_of(file.container),
                      format_bytes(file.source->size()), file.tensors.size(),
                      fmt::join(types, " and ")),
          file.source->size(),
          {file.source->name()}};
}

std::shared_ptr<const Tokenizer> choose_tokenizer(const ModelSource&, const ModelInfo& model,
                                                  const std::string& file) {
  constexpr int kNeoXSize = 50277;
  if (file.empty() && model.vocabulary == 256) return byte_tokenizer();
  auto tokenizer = file.empty() ? world_tokenizer() : load_tokenizer(*map_file(file));
  if (fits(tokenizer->size(), model.vocabulary)) return tokenizer;
  fail(ErrorCode::InvalidArgument,
       "the vocabulary ({}) has {} tokens and does not fit the model, which has {}. {}",
       tokenizer->name(), tokenizer->size(), model.vocabulary,
       fits(kNeoXSize, model.vocabulary)
           ? "That is a Pile model, which needs the GPT-NeoX tokenizer; use a World or G1 model."
           : "Name the model's own vocabulary with --tokenizer.");
}

}  // namespace godwit
