#pragma once

#include <memory>

#include "formats/tensor_file.hpp"

namespace godwit {

/// Indexes a ZIP archive written by torch.save: a dictionary of tensors, or one that has such a
/// dictionary under "state_dict". Its other values become metadata: strings and numbers as text,
/// and the rest as a placeholder such as "<dict>". Names and strings are cut to 1,024 bytes.
TensorFile read_pth(std::shared_ptr<const ByteSource> source);

}  // namespace godwit
