#include "hub/layout.hpp"

#include <algorithm>

#include "formats/hugging_face.hpp"

namespace godwit {
namespace {

// Repositories often hold the same weights in several of these, of which transformers takes the
// first.
constexpr auto kHuggingFaceWeights =
    std::to_array<std::string_view>({"model.safetensors", "model.safetensors.index.json",
                                     "pytorch_model.bin", "pytorch_model.bin.index.json"});

/// These may hold a chat template.
constexpr auto kTemplateFiles =
    std::to_array<std::string_view>({"tokenizer_config.json", "chat_template.jinja"});

constexpr auto kExtensions =
    std::to_array<std::string_view>({".pth", ".st", ".safetensors", ".gguf", ".bin"});

}  // namespace

bool is_shard(std::string_view file) {
  constexpr std::string_view kOf = "-of-";
  file = file.substr(0, file.rfind('.'));
  const std::size_t digits = file.find_last_not_of("0123456789") + 1;
  return digits < file.size() && file.substr(0, digits).ends_with(kOf);
}

bool is_checkpoint(std::string_view file) {
  if (is_shard_index(file)) return true;
  return !is_shard(file) && std::ranges::any_of(kExtensions, [&](std::string_view extension) {
    return file.ends_with(extension);
  });
}

std::vector<std::string> checkpoints_among(std::vector<std::string> files,
                                           std::string_view folder) {
  const auto has = [&](std::string_view name) {
    return std::ranges::count(files, std::string(folder).append(name)) > 0;
  };
  const auto weights = std::ranges::find_if(kHuggingFaceWeights, has);
  if (has(kConfigFile) && weights != kHuggingFaceWeights.end())
    return {std::string(folder).append(*weights)};
  std::erase_if(files, [&](const std::string& file) {
    return !file.starts_with(folder) || !is_checkpoint(file);
  });
  return files;
}

std::vector<std::string> companions_of(std::string_view file) {
  if (!is_checkpoint(file)) return {};
  const std::string folder(folder_of(file));
  std::vector<std::string> names;
  if (std::ranges::count(kHuggingFaceWeights, file.substr(folder.size())) > 0)
    names.push_back(folder + std::string(kConfigFile));
  for (const std::string_view name : kTokenizerFiles) names.push_back(folder + std::string(name));
  for (const std::string_view name : kTemplateFiles) names.push_back(folder + std::string(name));
  return names;
}

std::string_view folder_of(std::string_view file) { return file.substr(0, file.rfind('/') + 1); }

}  // namespace godwit
