#include "server/core/replica_router.hpp"

#include <algorithm>
#include <tuple>

#include <boost/container_hash/hash.hpp>

#include "engine/model_state.hpp"

namespace godwit::server {
namespace {

constexpr std::size_t kMostSeenPrefixes = 1 << 17;
constexpr std::size_t kMostPrefixesOfPrompt = 1024;

/// Hashes of a prompt's prefixes, from the shortest. Blocks grow with the distance from a text's
/// start, so a long text has few, and two texts have the same ones as far as they agree.
class PrefixHashes {
 public:
  explicit PrefixHashes(const Request& request) {
    boost::hash_combine(hash_, request.tenant);
    boost::hash_combine(hash_, request.cache_salt);
    if (const auto* state = std::get_if<ModelState>(&request.state)) add(state->data().id);
  }

  void operator()(std::string_view text) {
    constexpr std::size_t kLeastBlock = 32;
    for (std::size_t done = 0, block = kLeastBlock; done < text.size(); done += block) {
      block = std::max(kLeastBlock, done / 16);
      add(std::hash<std::string_view>()(text.substr(done, block)));
    }
  }
  void operator()(const MarkedText& marked) { (*this)(std::string_view(marked.text)); }
  void operator()(const Tokens& tokens) {
    (*this)(std::string_view(reinterpret_cast<const char*>(tokens.data()),
                             std::span(tokens).size_bytes()));
  }
  void operator()(const Chat& chat) {
    for (const Message& message : chat.messages) (*this)(std::string_view(message.content));
  }

  std::vector<std::uint64_t> hashes;

 private:
  void add(std::uint64_t block) {
    boost::hash_combine(hash_, block);
    if (hashes.size() < kMostPrefixesOfPrompt) hashes.push_back(hash_);
  }

  std::size_t hash_ = 0;
};

}  // namespace

std::size_t ReplicaRouter::choose(const Request& request, const Prompt& prompt,
                                  std::span<const int> loads) {
  PrefixHashes prefixes(request);
  std::visit(prefixes, prompt);
  // A few more sequences cost a batch next to nothing, and far less than a prefill does.
  const int least = std::ranges::min(loads);
  const int most = least + std::max(4, least / 4);

  const std::lock_guard lock(mutex_);
  const auto rank = [&](std::size_t replica) {
    const Seen& seen = seen_[replica];
    const auto unknown = std::ranges::find_if(prefixes.hashes, [&](std::uint64_t hash) {
      return !seen.newer.contains(hash) && !seen.older.contains(hash);
    });
    return std::tuple(loads[replica] > most, prefixes.hashes.end() - unknown, loads[replica],
                      seen.chosen_at);
  };
  std::size_t best = 0;
  for (std::size_t replica = 1; replica < seen_.size(); ++replica) {
    if (rank(replica) < rank(best)) best = replica;
  }
  Seen& seen = seen_[best];
  seen.chosen_at = ++clock_;
  if (seen.newer.size() >= kMostSeenPrefixes) seen.older = std::exchange(seen.newer, {});
  seen.newer.insert(prefixes.hashes.begin(), prefixes.hashes.end());
  return best;
}

}  // namespace godwit::server
