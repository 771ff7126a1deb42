#pragma once

#include "godwit/chat.hpp"
#include "godwit/sampling.hpp"

namespace godwit {

/// What a reply is for, as far as that bears on how it is best sampled.
struct ReplyKind {
  bool reasons = false;
  bool may_call = false;     ///< Tools are offered.
  bool constrained = false;  ///< It follows a grammar.
};

/// The sampling that suits a model's chats. `godwit chat`, the server and its page all use it.
Sampling advised_sampling(const ChatTemplate& format, int vocabulary, ReplyKind kind = {});

}  // namespace godwit
