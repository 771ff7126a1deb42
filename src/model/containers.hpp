#pragma once

#include <string>
#include <vector>

#include "model/checkpoint.hpp"

// What read_checkpoint() needs to know of each container, and what their files say besides tensors.

namespace godwit {

Checkpoint read_gguf_model(const TensorFile& file);
Checkpoint read_rwkv_cpp_model(const TensorFile& file);

/// The bytes of each token of a GGUF file's own vocabulary; none for tokens that stand for no text.
/// Empty unless it has one of the "rwkv" kind.
std::vector<std::string> gguf_vocabulary(const TensorFile& file);

/// Throws Unsupported if a config.json describes a network that Godwit does not compute.
void check_hugging_face_config(const ByteSource& config);

/// Throws Unsupported unless this is the epsilon of RWKV's layer norms.
void check_norm_epsilon(const std::string& model, double epsilon);

}  // namespace godwit
