#include "grammar/grammar_cache.hpp"

#include <algorithm>

namespace godwit::grammar {
namespace {

constexpr std::size_t kCachedVocabularies = 4;

/// Equal for replies that compile to the same grammar.
std::string key_of(const ReplyGrammar& reply) {
  std::string key =
      fmt::format("{} {} {} {} ", static_cast<int>(reply.lead), reply.must_call,
                  reply.several_calls, reply.answer ? static_cast<int>(reply.answer->kind) : -1);
  const auto add = [&](std::string_view text) { key += fmt::format("{}:{}", text.size(), text); };
  if (reply.answer) {
    key += reply.answer->strict ? 's' : 'l';
    add(reply.answer->start);
    add(reply.answer->text);
  }
  for (const Tool& tool : reply.tools) {
    key += tool.strict ? 'S' : 'L';
    add(tool.name);
    add(tool.parameters);
  }
  return key;
}

}  // namespace

GrammarCache& GrammarCache::shared() {
  static GrammarCache cache;
  return cache;
}

std::shared_ptr<const CompiledGrammar> GrammarCache::get(
    const std::shared_ptr<const Tokenizer>& tokenizer, const ReplyGrammar& reply) {
  // A model with no end-of-text token cannot end a reply, except by the stop strings of free text.
  const bool cannot_end = !tokenizer->end_of_text() && !reply.allows_free_text();
  const CompiledGrammar::Options options{
      .eager = cannot_end || (reply.answer && reply.answer->kind == Grammar::Kind::Kbnf),
      .cache_masks = !reply.answer || reply.answer->cache,
      .free_text = reply.allows_free_text()};
  const auto compile = [&] {
    Network network = compile_reply(reply);
    return std::make_shared<CompiledGrammar>(std::move(network), index_of(tokenizer), options);
  };
  if (!options.cache_masks) return compile();
  const std::string key = key_of(reply);
  if (auto known = use(tokenizer.get(), key, nullptr)) return known;
  return use(tokenizer.get(), key, compile());
}

std::shared_ptr<const CompiledGrammar> GrammarCache::use(
    const Tokenizer* tokenizer, const std::string& key,
    std::shared_ptr<const CompiledGrammar> fresh) {
  std::list<Entry> dropped;  // They are freed after the lock is released.
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.tokenizer == tokenizer && entry.key == key;
  });
  if (known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
  } else if (fresh) {
    entries_.push_front({tokenizer, key, std::move(fresh)});
  } else {
    return nullptr;
  }

  auto grammar = entries_.front().grammar;
  auto end = entries_.begin();
  for (std::size_t count = 0, bytes = 0; end != entries_.end(); ++end) {
    bytes += end->key.size() + end->grammar->memory();
    if (++count > kCachedGrammars || bytes > most_bytes_) break;
  }
  dropped.splice(dropped.end(), entries_, end, entries_.end());
  return grammar;
}

std::shared_ptr<const TokenIndex> GrammarCache::index_of(
    const std::shared_ptr<const Tokenizer>& tokenizer) {
  const std::scoped_lock lock(index_mutex_);
  for (const auto& index : indexes_) {
    if (&index->tokenizer() == tokenizer.get()) return index;
  }
  indexes_.push_front(std::make_shared<TokenIndex>(tokenizer));
  if (indexes_.size() > kCachedVocabularies) indexes_.pop_back();
  return indexes_.front();
}

}  // namespace godwit::grammar
