#pragma once

#include <memory>

#include "formats/tensor_file.hpp"

namespace godwit {

/// Indexes a ZIP archive written by torch.save. Each tensor is named by its path through the
/// dictionaries, lists and objects around it, as in "state_dict.emb.weight". Strings and numbers in
/// dictionaries become metadata in the same way. Keys and strings are cut to 1,024 bytes.
TensorFile read_pth(std::shared_ptr<const ByteSource> source);

}  // namespace godwit
