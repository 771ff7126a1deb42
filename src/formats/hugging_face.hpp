#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.hpp"

// The files around the weights in a Hugging Face folder.

namespace godwit {

inline constexpr std::string_view kConfigFile = "config.json";

/// Whether a file's name is that of an index of shards.
inline bool is_shard_index(std::string_view file) { return file.ends_with(".index.json"); }

/// The files that an index names, each once. All are plain names, of files beside the index.
std::vector<std::string> read_shard_names(const ByteSource& index);

/// The top-level entries of a config.json, except nulls. A string is given as it is, a number as
/// text, and anything else as the name of its type.
std::map<std::string, std::string> read_config(const ByteSource& config);

}  // namespace godwit
