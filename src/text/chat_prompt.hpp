#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "godwit/chat.hpp"
#include "text/reply_stream.hpp"

namespace godwit {

/// A conversation as a model reads it.
struct ChatPrompt {
  /// A History continues past its last boundary with the next speaker's name. Only with that name
  /// after it is it tokenised as it will be in later prompts.
  std::string text;
  /// The offsets at which later prompts are likely to diverge from this one.
  std::vector<std::size_t> boundaries;
  Opening opening = Opening::Plain;
  std::vector<std::string> turn_ends;  ///< What the model writes when its reply is over.
};

/// Throws InvalidArgument for no messages, or an ending, reasoning or tools that do not fit.
ChatPrompt render_chat(const Chat& chat, const ChatTemplate& format);

}  // namespace godwit
