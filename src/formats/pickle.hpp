#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "base/byte_source.hpp"
#include "formats/placement.hpp"

namespace godwit {

/// A Python object of a checkpoint, as inert data. Values may be shared, and may contain
/// themselves.
struct PickleValue {
  enum class Kind {
    None,
    Bool,         ///< `integer` is 0 or 1.
    Integer,      ///< In `integer`.
    Real,         ///< In `real`.
    String,       ///< In `text`.
    Tuple,        ///< In `items`.
    List,         ///< In `items`.
    Dict,         ///< `items` holds each key, then its value.
    Function,     ///< `text` is its name.
    StorageType,  ///< `text` is its name, such as "HalfStorage".
    Storage,      ///< `items` holds one value, its persistent id.
    Tensor,       ///< `items` holds one value, the arguments of `_rebuild_tensor_v2`.
  };

  Kind kind = Kind::None;
  std::int64_t integer = 0;
  double real = 0;
  std::string_view text;
  std::vector<const PickleValue*> items;
};

/// The objects that a pickle written by torch.save describes.
///
/// A pickle is a program for a stack machine, which Python lets call any function. This machine
/// knows a fixed list of opcodes and names, and calls nothing. It has no loops and no recursion,
/// and an opcode makes at most one value, so time and memory are linear in the program's length.
class Pickle {
 public:
  /// A tensor takes under 200 bytes of program, so this is room for some 40,000.
  static constexpr std::uint64_t kMostBytes = 8 << 20;

  /// Throws Unsupported for an opcode or name outside the lists, and BadFormat for a broken
  /// program.
  Pickle(const ByteSource& source, Extent program);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  [[nodiscard]] const PickleValue& root() const { return *root_; }

 private:
  Bytes program_;  ///< The values' texts point into it.
  std::deque<PickleValue> values_;
  const PickleValue* root_ = nullptr;
};

}  // namespace godwit
