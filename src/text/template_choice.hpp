#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "godwit/chat.hpp"

namespace godwit {

/// The keys of a file's metadata that hold TemplateEvidence's `stored` and `published`.
inline constexpr std::string_view kStoredTemplateKey = "godwit.chat_template";
inline constexpr std::string_view kPublishedTemplateKey = "tokenizer.chat_template";

/// What a model's files say about its chat template. Any part may be empty.
struct TemplateEvidence {
  std::string stored;     ///< From serialise_template().
  std::string published;  ///< Jinja text, or llama.cpp's name for a template.
  /// The names of the file, of its folder or repository, and in its metadata. The first conclusive
  /// one counts.
  std::vector<std::string> names;
  int version = 0;
  bool pile_vocabulary = false;
};

struct TemplateChoice {
  ChatTemplate format;
  std::string reason;  ///< For the log, as in "g1, stored in the file".
  bool known = false;  ///< False for a default, which is not worth storing.
};

/// Throws BadFormat if `stored` is damaged.
TemplateChoice choose_chat_template(const TemplateEvidence& evidence);

/// What ChatTemplate::named() takes, or "custom".
std::string_view template_name(const ChatTemplate& format);

/// The name of a built-in template, and JSON for any other.
std::string serialise_template(const ChatTemplate& format);

/// Writes turns as render_chat() does, for llama.cpp and Transformers. `enable_thinking` asks for
/// reasoning.
std::string jinja_template(const ChatTemplate& format);

}  // namespace godwit
