#include "engine/snapshot_plan.hpp"

#include <algorithm>
#include <vector>

namespace godwit {
namespace {

/// A snapshot that is only a guess must promise to save this many tokens.
constexpr std::size_t kWorthAGuess = 16;
constexpr std::size_t kLongMessage = 64;
constexpr std::size_t kMostLongMessages = 3;

/// After the system prompt, on both sides of the question, and after the longest other messages.
std::vector<std::size_t> between_messages(const Prefill& prefill) {
  const std::span ends = prefill.boundaries;
  std::vector<std::size_t> cuts;
  std::vector<std::pair<std::size_t, std::size_t>> long_messages;  // Unread tokens, and the end.
  for (std::size_t i = 0; i < ends.size(); ++i) {
    if (i == 0 || i + 2 >= ends.size()) {
      cuts.push_back(ends[i]);
    } else if (const std::size_t from = std::max(ends[i - 1], prefill.start);
               ends[i] >= from + kLongMessage) {
      long_messages.emplace_back(ends[i] - from, ends[i]);
    }
  }
  std::ranges::sort(long_messages, std::greater());
  long_messages.resize(std::min(long_messages.size(), kMostLongMessages));
  for (const auto& [length, end] : long_messages) cuts.push_back(end);
  return cuts;
}

bool ends_sentence(std::string_view piece) {
  constexpr std::string_view kMarks[] = {".", "?", "!", "。", "？", "！"};
  return piece.find('\n') != std::string_view::npos ||
         std::ranges::any_of(kMarks, [&](std::string_view mark) { return piece.ends_with(mark); });
}

/// Two questions about a document often begin with the same words, which a third may lack. So the
/// common prefix also gets a snapshot where its last sentence starts, and one some way before.
std::vector<std::size_t> before_parting(const Prefill& prefill, const Tokenizer& tokenizer) {
  const std::size_t earliest = prefill.start + kWorthAGuess;
  if (prefill.common <= earliest) return {};
  std::vector<std::size_t> cuts;
  const std::size_t on_grid = (prefill.common - kWorthAGuess) / kSnapshotGrid * kSnapshotGrid;
  if (on_grid >= earliest) cuts.push_back(on_grid);

  const auto ends = [&](std::size_t i) {
    return ends_sentence(tokenizer.piece(prefill.prompt[i]));
  };
  for (std::size_t cut = prefill.common - 1; cut >= std::max(earliest, on_grid); --cut) {
    if (!ends(cut - 1) || ends(cut)) continue;
    cuts.push_back(cut);
    break;
  }
  return cuts;
}

}  // namespace

std::set<std::size_t> plan_snapshots(const Prefill& prefill, const Tokenizer& tokenizer) {
  std::set<std::size_t> cuts{prefill.common};
  for (const std::size_t cut : between_messages(prefill)) cuts.insert(cut);
  for (const std::size_t cut : before_parting(prefill, tokenizer)) cuts.insert(cut);
  std::erase_if(
      cuts, [&](std::size_t cut) { return cut <= prefill.start || cut >= prefill.prompt.size(); });
  return cuts;
}

}  // namespace godwit
