#include "grammar/compiled_grammar.hpp"

#include <algorithm>

#include "base/quote.hpp"

namespace godwit::grammar {

class CompiledGrammar::Follower : public Cursor {
 public:
  explicit Follower(std::shared_ptr<const CompiledGrammar> grammar)
      : grammar_(std::move(grammar)), options_(grammar_->options_) {}

  std::shared_ptr<const TokenMask> allowed() override {
    const std::scoped_lock lock(grammar_->mutex_);
    Masks& masks = current();
    auto mask = options_.cache_masks
                    ? masks.cached(state_, !options_.eager)
                    : std::make_shared<const TokenMask>(masks.compute(state_, !options_.eager));
    if (std::ranges::all_of(*mask, [](std::uint32_t word) { return word == 0; })) {
      fail(ErrorCode::InvalidArgument,
           "The grammar is at a dead end: the model has no token for any text that may come next.");
    }
    return mask;
  }

  bool accept(TokenId token) override {
    const Tokenizer& tokenizer = grammar_->index_->tokenizer();
    const std::string_view piece = tokenizer.piece(token);
    const std::scoped_lock lock(grammar_->mutex_);
    Parser& parser = current().parser();
    // The engine passes the end-of-text token on if the request ignores it.
    if (!options_.eager && token == tokenizer.end_of_text() && parser.complete(state_)) return true;
    const StateId next = parser.next(state_, piece);
    if (piece.empty() || next == Parser::kDead) {
      fail(ErrorCode::InvalidArgument, "The grammar does not allow token {}, {}, here.", token,
           quote(piece));
    }
    state_ = next;
    return parser.complete(state_) && (options_.eager || !parser.can_go_on(state_));
  }

  std::string forced_text() override {
    constexpr std::size_t kMostBytes = 128;
    const std::scoped_lock lock(grammar_->mutex_);
    std::string text;
    try {
      Parser& parser = current().parser();
      for (StateId state = state_; text.size() < kMostBytes && !parser.complete(state);) {
        const std::optional<std::uint8_t> byte = only_byte(parser, state);
        if (!byte) break;
        text += static_cast<char>(*byte);
        state = parser.next(state, *byte);
      }
    } catch (const Error&) {
      return text;  // The parser's budget ran out, which a hint must not fail a request for.
    }
    return text;
  }

 private:
  static std::optional<std::uint8_t> only_byte(Parser& parser, StateId state) {
    std::optional<std::uint8_t> only;
    for (int byte = 0; byte < 256; ++byte) {
      if (parser.next(state, static_cast<std::uint8_t>(byte)) == Parser::kDead) continue;
      if (only) return std::nullopt;
      only = byte;
    }
    return only;
  }

  /// The grammar's masks, with `state_` as a state of their parser. The caller holds the lock.
  Masks& current() {
    std::shared_ptr<Masks>& shared = grammar_->masks_;
    if (shared->memory() > options_.cache_bytes) {
      shared = std::make_shared<Masks>(grammar_->network_, *grammar_->index_);
    }
    grammar_->count_masks();
    Parser& parser = shared->parser();
    parser.renew_budget();
    if (masks_ != shared) {
      state_ = masks_ ? parser.adopt(masks_->parser(), state_, options_.cache_bytes / 4)
                      : parser.start();
      masks_ = shared;
    }
    return *shared;
  }

  std::shared_ptr<const CompiledGrammar> grammar_;
  const Options& options_;
  std::shared_ptr<Masks> masks_;
  StateId state_ = Parser::kDead;
};

CompiledGrammar::CompiledGrammar(Network network, std::shared_ptr<const TokenIndex> index,
                                 Options options)
    : network_(std::make_shared<const Network>(std::move(network))),
      index_(std::move(index)),
      options_(options),
      masks_(std::make_shared<Masks>(network_, *index_)) {
  count_masks();
}

void CompiledGrammar::count_masks() const {
  cached_bytes_ = masks_->memory() + masks_->parser().scratch_memory();
}

std::unique_ptr<Constraint::Cursor> CompiledGrammar::start() const {
  return std::make_unique<Follower>(shared_from_this());
}

}  // namespace godwit::grammar
