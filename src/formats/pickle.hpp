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
    Bool,     ///< `integer` is 0 or 1.
    Integer,  ///< In `integer`.
    Real,     ///< In `real`.
    String,   ///< In `text`.
    Tuple,    ///< In `items`.
    List,     ///< In `items`.
    Dict,     ///< `items` holds each key, then its value.
    Global,   ///< A class or function. `module` and `text` name it.
    Object,   ///< Anything else. `text` is its class, and `items` are as a Dict's.
    Storage,  ///< `items` holds one value, its persistent id.
    /// `items` holds one value, the arguments of `_rebuild_tensor_v2`; or none if `text` names
    /// another function that makes it, as for a sparse tensor.
    Tensor,
  };

  Kind kind = Kind::None;
  std::int64_t integer = 0;
  double real = 0;
  std::string_view module;
  std::string_view text;
  std::vector<const PickleValue*> items;
  const PickleValue* attributes = nullptr;  ///< Of an Object; usually a Dict.
};

/// The objects that a pickle written by torch.save describes.
///
/// A pickle is a program for a stack machine, and Python lets it call any function. This machine
/// calls nothing: it recognises tensors and dictionaries, and the result of any other call is an
/// inert Object. It has no loops and no recursion, and an opcode makes at most one value, so time
/// and memory are linear in the program's length.
class Pickle {
 public:
  /// A tensor takes under 200 bytes of the pickle, but NumPy arrays are stored in it with their
  /// data.
  static constexpr std::uint64_t kMostBytes = 256 << 20;

  /// Throws Unsupported for an opcode of the text protocols, and BadFormat for a broken program.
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
