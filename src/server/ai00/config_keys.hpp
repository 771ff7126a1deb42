#pragma once

#include <limits>
#include <span>
#include <string_view>

namespace godwit::server::ai00 {

/// A key of a table. `fallback` is its default as JSON text; a key without one may stay absent.
struct Key {
  enum class Kind { Flag, Integer, Number, Text, Texts, Word, Adapter, Table, Tables, Anything };

  std::string_view name;
  Kind kind;
  std::string_view fallback;
  std::string_view alias;
  double least = 0;
  double most = std::numeric_limits<int>::max();
  std::span<const std::string_view> words;
  std::span<const Key> members;
  bool required = false;
  bool secret = false;
  std::string_view unused;  ///< Why it has no effect, if it has none.
};

std::span<const Key> config_keys();
/// Those that [model] and [[models]] have alike. None has a default.
std::span<const Key> keys_of_any_model();
/// Those of the body of /admin/models/load.
std::span<const Key> load_keys();
/// Those of one [[state]].
std::span<const Key> state_keys();

}  // namespace godwit::server::ai00
