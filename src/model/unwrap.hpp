#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/tensor_file.hpp"
#include "model/name_table.hpp"

namespace godwit {

/// Whose names, shapes and orientation the tensors have.
enum class Layout { Official, WebRwkv, Fla, RwkvRs, Transformers };

/// The tensors of one model, state or adapter, taken out of whatever a trainer saved around them.
struct Unwrapped {
  /// They hold only those tensors, and the names lack `prefix`.
  std::vector<TensorFile> files;
  Layout layout = Layout::Official;
  std::string prefix;  ///< As in "state_dict.model.".

  /// Maps the layout's names to the official ones.
  [[nodiscard]] NameTable names(int version) const;
};

/// Finds the RWKV network in a `.pth` or safetensors file, or in the shards of one, by the names of
/// its blocks. Optimiser state and whatever else lies outside the network is dropped. Files without
/// such names keep all their tensors, so that the caller can say what they hold.
///
/// Throws InvalidArgument, listing them, if there are several networks, and Unsupported if the
/// network has a tensor of a type that Godwit does not read.
Unwrapped unwrap(std::span<const TensorFile> files);

}  // namespace godwit
