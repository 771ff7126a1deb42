#pragma once

#include <string>
#include <vector>

#include "base/integer.hpp"
#include "model/checkpoint.hpp"
#include "model/unwrap.hpp"

// What read_checkpoint() needs to know of each container, and what their files say besides tensors.

namespace godwit {

Checkpoint read_gguf_model(const TensorFile& file);
Checkpoint read_rwkv_cpp_model(const TensorFile& file);

/// The bytes of each token of a GGUF file's own vocabulary; none for tokens that stand for no text.
/// Empty unless it has one of the "rwkv" kind.
std::vector<std::string> gguf_vocabulary(const TensorFile& file);

/// The token that ends a document, if the metadata of a GGUF file or a saved model names one.
std::optional<TokenId> end_token_of(const TensorFile& file);

/// Throws Unsupported if a config.json describes a network that Godwit does not compute.
void check_hugging_face_config(const ByteSource& config, Layout layout);

/// Throws Unsupported unless a file's epsilon is the one that RWKV has in that place.
void check_norm_epsilon(const std::string& model, double epsilon, double expected);

}  // namespace godwit
