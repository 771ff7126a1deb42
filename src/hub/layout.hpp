#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

// Which of the files of a repository or folder make up a model, as far as their names tell.

namespace godwit {

/// What tokenizers beside a model are called, in the order in which they are tried.
inline constexpr auto kTokenizerFiles =
    std::to_array<std::string_view>({"rwkv_vocab_v20230424.txt", "rwkv_vocab_v20230424.json",
                                     "tokenizer.json", "20B_tokenizer.json"});

/// As in "model-00001-of-00002.safetensors".
bool is_shard(std::string_view file);

/// Whether the name is that of a whole model's weights, or of an index of their shards.
bool is_checkpoint(std::string_view file);

/// The files that could be meant by their folder: the weights of a Hugging Face layout if there is
/// one, and otherwise every checkpoint. `folder` is empty for the top one, or else ends in a slash.
std::vector<std::string> checkpoints_among(std::vector<std::string> files,
                                           std::string_view folder = "");

/// The configuration, tokenizers and chat templates that may lie beside a checkpoint; none for any
/// other file.
std::vector<std::string> companions_of(std::string_view file);

/// The part of a name up to and with its last slash.
std::string_view folder_of(std::string_view file);

}  // namespace godwit
