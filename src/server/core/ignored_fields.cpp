#include "server/core/ignored_fields.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>

#include <fmt/core.h>

#include "base/ascii.hpp"
#include "base/quote.hpp"
#include "server/core/edit_distance.hpp"

namespace godwit::server {
namespace {

constexpr std::size_t kMostIgnoredFields = 1024;

std::string without_indices(std::string_view path) {
  std::string plain;
  bool in_index = false;
  for (const char c : path) {
    in_index = c == '[' || (in_index && c >= '0' && c <= '9');
    if (!in_index || c == '[') plain += c;
  }
  return plain;
}

/// The same for max_tokens, maxTokens and max-tokens.
std::string letters_of(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char c) { return c == '_' || c == '-' || c == ' '; });
  return letters;
}

/// Short names lie close together, so that another letter makes another word.
bool is_misspelling(const std::string& given, const std::string& known) {
  constexpr std::size_t kShort = 4, kLong = 10;
  if (known.size() < kShort) return given == known;
  if (known.size() == kShort && given.size() == kShort &&
      !std::ranges::is_permutation(given, known))
    return false;
  const std::size_t most = known.size() < kLong ? 1 : 2;
  return given.size() <= known.size() + most && known.size() <= given.size() + most &&
         edit_distance(given, known) <= most;
}

}  // namespace

bool IgnoredFields::add(const std::string& path) {
  const bool is_item = path.ends_with(']');
  return paths_.size() < kMostIgnoredFields &&
         paths_.emplace(is_item ? path : without_indices(path), path).second;
}

std::string IgnoredFields::header() const {
  constexpr std::size_t kMostBytes = 2048;  // Proxies take a few kilobytes of headers.
  constexpr std::string_view kSigns = "_-.[]$";
  std::string value;
  for (const auto& [form, path] : paths_) {
    std::string encoded = value.empty() ? "" : ", ";
    for (const char c : path) {
      const bool plain = is_alphanumeric(c) || kSigns.find(c) != std::string_view::npos;
      encoded += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
    if (value.size() + encoded.size() > kMostBytes) return value + ", ...";
    value += encoded;
  }
  return value;
}

std::vector<std::string> IgnoredFields::take_notices() const {
  static std::mutex mutex;
  static std::set<std::string> told;
  std::vector<std::string> notices;
  const std::scoped_lock lock(mutex);
  for (const auto& entry : paths_) {
    const std::string form = without_indices(entry.first);
    if (told.size() < kMostIgnoredFields && told.insert(form).second)
      notices.push_back(fmt::format("Requests' field {} is ignored.", quote(form)));
  }
  return notices;
}

std::optional<std::string_view> near_miss(std::string_view name,
                                          std::span<const std::string_view> known) {
  // Other servers' fields, which only look like a slip.
  constexpr std::array<std::string_view, 3> kMeant{"context", "mode", "models"};
  const std::string given = letters_of(name);
  if (std::ranges::count(kMeant, given) > 0) return std::nullopt;
  const auto found = std::ranges::find_if(
      known, [&](std::string_view one) { return is_misspelling(given, letters_of(one)); });
  return found == known.end() ? std::nullopt : std::optional(*found);
}

}  // namespace godwit::server
