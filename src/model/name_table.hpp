#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace godwit {

/// A container's name for one tensor of the official `.pth`. "{}" stands for the layer's number in
/// both names. If both end in a dot, any suffix may follow.
struct NameRule {
  std::string_view official;
  std::string_view stored;
  bool transposed = false;  ///< Whether the container swaps the last two dimensions.
};

struct Renamed {
  std::string name;
  bool transposed = false;
};

/// A container's names for the tensors of one version. Both directions give nothing for a name
/// that no rule covers.
struct NameTable {
  std::vector<NameRule> rules;  ///< The first that applies is taken.

  NameTable& add(std::span<const NameRule> more);

  [[nodiscard]] std::optional<Renamed> to_official(std::string_view stored) const;
  [[nodiscard]] std::optional<Renamed> to_stored(std::string_view official) const;
};

/// web-rwkv's `.st`, for v4 to v7. Tensors that have no rule are stored as they are.
NameTable st_names(int version);

/// GGUF, for v6 and v7. Its files fuse the vectors of mix_names() into one tensor, whose official
/// name here is kFusedMixes after the block's prefix.
NameTable gguf_names(int version);

/// rwkv.cpp's `.bin`, for v4 to v7. Tensors that have no rule keep their names.
NameTable rwkv_cpp_names(int version);

/// The Hugging Face layouts, without the prefix that unwrap() removes: fla's and rwkv-rs's for v7,
/// and that of transformers for v4.
NameTable fla_names();
NameTable rwkv_rs_names();
NameTable transformers_names();

/// No `.pth` has this tensor: it stands for the rows of mix_names(), stacked.
inline constexpr std::string_view kFusedMixes = "att.mixes";

/// The time mix's vectors of v6 or v7, as in "att.x_r", in the order in which containers fuse them.
std::span<const std::string_view> mix_names(int version);

}  // namespace godwit
