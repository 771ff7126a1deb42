#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "grammar/compiled_grammar.hpp"
#include "grammar/limits.hpp"
#include "grammar/reply_grammar.hpp"

namespace godwit::grammar {

/// Compiles grammars, and keeps the most recently used with their masks. Thread-safe, and no caller
/// waits while another compiles.
class GrammarCache {
 public:
  explicit GrammarCache(std::size_t most_bytes = kCacheBytes) : most_bytes_(most_bytes) {}

  /// The cache that all requests of the process share.
  static GrammarCache& shared();

  std::shared_ptr<const CompiledGrammar> get(const std::shared_ptr<const Tokenizer>& tokenizer,
                                             const ReplyGrammar& reply);

 private:
  struct Entry {
    const Tokenizer* tokenizer = nullptr;  ///< The grammar keeps it alive.
    std::string key;
    std::shared_ptr<const CompiledGrammar> grammar;
  };

  std::shared_ptr<const TokenIndex> index_of(const std::shared_ptr<const Tokenizer>& tokenizer);
  /// Makes the entry for this key the newest, adding `fresh` if there is none, and drops the oldest
  /// that are over the limits.
  std::shared_ptr<const CompiledGrammar> use(const Tokenizer* tokenizer, const std::string& key,
                                             std::shared_ptr<const CompiledGrammar> fresh);

  std::size_t most_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  ///< The newest first.
  std::mutex index_mutex_;
  std::list<std::shared_ptr<const TokenIndex>> indexes_;
};

}  // namespace godwit::grammar
