#include "server/ai00/state_cbor.hpp"

#include <cstring>

namespace godwit::server::ai00 {
namespace {

/// Reads as much of CBOR as serde writes for a state. The JSON library's reader calls itself for
/// each part of a string in parts, which no handler sees, so a file could exhaust the stack.
class CborReader {
 public:
  explicit CborReader(std::string_view bytes) : rest_(bytes) {}

  std::optional<ForeignState> read() && {
    if (!item(0) || !rest_.empty() || state_.values.empty()) return std::nullopt;
    return std::move(state_);
  }

 private:
  enum class Type { Unsigned, Negative, Binary, Text, Array, Map, Tag, Simple };

  static constexpr int kMostDepth = 4;
  static constexpr std::size_t kMostSizes = 4;
  static constexpr unsigned kOneByte = 24, kEightBytes = 27, kOpenEnded = 31;
  static constexpr char kBreak = '\xff';

  bool item(int depth, bool is_key = false) {
    const std::optional<std::string_view> head = take(1);
    if (!head) return false;
    const auto first = static_cast<unsigned char>(head->front());
    const auto type = static_cast<Type>(first >> 5);
    const unsigned form = first & 31;
    const bool nests = type == Type::Array || type == Type::Map;
    if (nests && form == kOpenEnded) return items(type, std::nullopt, depth);
    const std::optional<std::uint64_t> number = argument(form);
    if (!number) return false;
    if (nests) return items(type, number, depth);
    if (type == Type::Simple) return form < kOneByte;
    if (type == Type::Unsigned) {
      if (key_ == "shape") state_.shape.push_back(static_cast<std::int64_t>(*number));
      return state_.shape.size() <= kMostSizes;
    }
    const auto content = type == Type::Binary || type == Type::Text ? take(*number) : std::nullopt;
    if (!content) return false;
    if (is_key) key_ = *content;
    return is_key || type == Type::Text || key_ != "data" || set_values(*content);
  }

  bool items(Type type, std::optional<std::uint64_t> count, int depth) {
    if (depth == kMostDepth) return false;
    for (std::uint64_t done = 0; count ? done < *count : !rest_.starts_with(kBreak); ++done) {
      if ((type == Type::Map && !item(depth + 1, true)) || !item(depth + 1)) return false;
    }
    return count || take(1);
  }

  std::optional<std::uint64_t> argument(unsigned form) {
    if (form < kOneByte) return form;
    const auto digits = form <= kEightBytes ? take(1U << (form - kOneByte)) : std::nullopt;
    if (!digits) return std::nullopt;
    std::uint64_t number = 0;
    for (const char digit : *digits) number = number << 8 | static_cast<unsigned char>(digit);
    return number;
  }

  std::optional<std::string_view> take(std::uint64_t length) {
    if (length > rest_.size()) return std::nullopt;
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return taken;
  }

  bool set_values(std::string_view bytes) {
    if (bytes.empty() || bytes.size() % sizeof(float) != 0) return false;
    state_.values.resize(bytes.size() / sizeof(float));
    std::memcpy(state_.values.data(), bytes.data(), bytes.size());
    return true;
  }

  std::string_view rest_;
  std::string_view key_;
  ForeignState state_;
};

}  // namespace

std::optional<ForeignState> parse_cbor_state(std::string_view bytes) {
  return CborReader(bytes).read();
}

}  // namespace godwit::server::ai00
