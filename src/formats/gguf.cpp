#include "formats/gguf.hpp"

#include <array>
#include <bit>
#include <limits>

#include <fmt/format.h>

#include "base/integer.hpp"
#include "base/quote.hpp"
#include "formats/ggml_records.hpp"

// A file is "GGUF", the version, the numbers of tensors and of keys, the keys with their values,
// the tensors' records, and from the next multiple of the alignment on, the data.

namespace godwit {
namespace {

constexpr auto kGgufTypes = std::to_array<std::string_view>(
    {"F32",   "F16",        "Q4_0",       "Q4_1",       "Q4_2",     "Q4_3",     "Q5_0",
     "Q5_1",  "Q8_0",       "Q8_1",       "Q2_K",       "Q3_K",     "Q4_K",     "Q5_K",
     "Q6_K",  "Q8_K",       "IQ2_XXS",    "IQ2_XS",     "IQ3_XXS",  "IQ1_S",    "IQ4_NL",
     "IQ3_S", "IQ2_S",      "IQ4_XS",     "I8",         "I16",      "I32",      "I64",
     "F64",   "IQ1_M",      "BF16",       "Q4_0_4_4",   "Q4_0_4_8", "Q4_0_8_8", "TQ1_0",
     "TQ2_0", "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4",    "NVFP4",    "Q1_0"});

enum class ValueType : std::uint32_t {
  U8,
  I8,
  U16,
  I16,
  U32,
  I32,
  F32,
  Bool,
  String,
  Array,
  U64,
  I64,
  F64
};

// An entry takes more room in memory than in the file, so the file's size alone is too weak a
// bound.
constexpr std::uint64_t kMostKeys = 1 << 16;
constexpr std::uint64_t kMostItems = 1 << 24;

class GgufReader {
 public:
  explicit GgufReader(TensorFile& file) : file_(file), source_(*file.source), cursor_(source_) {}

  void read() {
    cursor_.skip(4);
    check_version(cursor_.number<std::uint32_t>());
    const auto tensors = cursor_.number<std::uint64_t>();
    check_tensor_count(source_, tensors);
    for (std::uint64_t keys = count(kMostKeys, "keys"); keys > 0; --keys) read_key();
    read_tensors(tensors);
    check_disjoint(file_);
  }

 private:
  void check_version(std::uint32_t version) const {
    if (version == 2 || version == 3) return;
    fail(ErrorCode::Unsupported,
         "{} is {}, and Godwit reads little-endian files of versions 2 and 3. Convert the model "
         "again with llama.cpp.",
         source_.name(),
         version == 3U << 24 ? "a big-endian GGUF file" : fmt::format("GGUF version {}", version));
  }

  std::uint64_t count(std::uint64_t most, std::string_view what) {
    const auto number = cursor_.number<std::uint64_t>();
    if (number > most) fail_damaged(source_, "it claims {} {}", number, what);
    return number;
  }

  std::string string() { return cursor_.text(cursor_.number<std::uint64_t>()); }

  std::string scalar(std::string_view key, ValueType type) {
    switch (type) {
      case ValueType::Bool:
      case ValueType::U8: return std::to_string(cursor_.number<std::uint8_t>());
      case ValueType::I8: return std::to_string(cursor_.number<std::int8_t>());
      case ValueType::U16: return std::to_string(cursor_.number<std::uint16_t>());
      case ValueType::I16: return std::to_string(cursor_.number<std::int16_t>());
      case ValueType::U32: return std::to_string(cursor_.number<std::uint32_t>());
      case ValueType::I32: return std::to_string(cursor_.number<std::int32_t>());
      case ValueType::U64: return std::to_string(cursor_.number<std::uint64_t>());
      case ValueType::I64: return std::to_string(cursor_.number<std::int64_t>());
      case ValueType::F32: return fmt::to_string(cursor_.number<float>());
      case ValueType::F64: return fmt::to_string(cursor_.number<double>());
      case ValueType::String: return string();
      case ValueType::Array: break;
    }
    fail_damaged(source_, "its key {} has a value of type {}", quote(key),
                 static_cast<std::uint32_t>(type));
  }

  void read_key() {
    const std::string key = string();
    const auto type = cursor_.number<ValueType>();
    if (type != ValueType::Array) {
      file_.metadata[key] = scalar(key, type);
      return;
    }
    const auto item_type = cursor_.number<ValueType>();
    const std::uint64_t items = count(items_left_, "items in an array");
    items_left_ -= items;
    std::vector<std::string> list;
    for (std::uint64_t i = 0; i < items; ++i) {
      std::string item = scalar(key, item_type);
      if (item_type == ValueType::String || item_type == ValueType::I32)
        list.push_back(std::move(item));
    }
    if (!list.empty()) file_.lists[key] = std::move(list);
  }

  [[nodiscard]] std::uint64_t alignment() const {
    const double value = file_.number("general.alignment").value_or(32);
    if (value < 1 || value > 1 << 30 || !std::has_single_bit(static_cast<std::uint64_t>(value)))
      fail_damaged(source_, "its alignment is {}", value);
    return static_cast<std::uint64_t>(value);
  }

  void read_tensors(std::uint64_t tensors) {
    struct Record {
      std::string name;
      Shape shape;
      std::uint32_t type = 0;
      std::uint64_t offset = 0;
    };
    std::vector<Record> records;
    while (records.size() < tensors) {
      Record& record = records.emplace_back(Record{string()});
      record.shape = cursor_.shape<std::int64_t>(record.name, cursor_.number<std::uint32_t>());
      record.type = cursor_.number<std::uint32_t>();
      record.offset = cursor_.number<std::uint64_t>();
    }
    const std::uint64_t data = round_up(cursor_.position(), alignment());
    for (const Record& record : records) {
      add_ggml_tensor(
          file_, record.name, ggml_type_name(kGgufTypes, record.type), record.shape,
          checked_add(data, record.offset).value_or(std::numeric_limits<std::uint64_t>::max()));
    }
  }

  TensorFile& file_;
  const ByteSource& source_;
  Cursor cursor_;
  std::uint64_t items_left_ = kMostItems;
};

}  // namespace

TensorFile read_gguf(std::shared_ptr<const ByteSource> source) {
  TensorFile file{.container = Container::Gguf, .source = std::move(source)};
  GgufReader(file).read();
  return file;
}

}  // namespace godwit
