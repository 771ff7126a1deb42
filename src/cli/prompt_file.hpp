#pragma once

#include <string>
#include <vector>

#include "base/byte_source.hpp"
#include "godwit/chat.hpp"

namespace godwit::cli {

/// The opening of a chat, in the form that web-rwkv's chat example reads.
struct PromptFile {
  std::string user, bot;
  /// The introduction as a system message, then the examples, with {user} and {bot} filled in.
  std::vector<Message> messages;
  std::vector<std::string> ignored;  ///< The fields that mean nothing here.
};

/// Names that the file lacks are those of `format`. Throws BadFormat.
PromptFile read_prompt_file(const ByteSource& source, const ChatTemplate& format);

}  // namespace godwit::cli
