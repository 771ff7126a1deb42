#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "godwit/chat.hpp"
#include "text/reply_stream.hpp"

namespace godwit {

/// A conversation as a model reads it.
struct ChatPrompt {
  /// A History runs on past its last boundary, by the next speaker's name. Only with that after it
  /// is it tokenised as it will be in later prompts.
  std::string text;
  std::vector<std::size_t> boundaries;  ///< Where later prompts are likely to part from it.
  Opening opening = Opening::Plain;
  std::vector<std::string> turn_ends;  ///< What the model writes when its reply is over.
};

/// Throws InvalidArgument for no messages, or an ending, reasoning or tools that do not fit.
ChatPrompt render_chat(const Chat& chat, const ChatTemplate& format);

}  // namespace godwit
