#pragma once

#include "base/error.hpp"
#include "base/quote.hpp"
#include "godwit/chat.hpp"

namespace godwit {

// For interfaces that spell roles as OpenAI does.

inline const char* role_name(Role role) {
  constexpr const char* kNames[] = {"system", "user", "assistant", "tool"};
  return kNames[static_cast<int>(role)];
}

inline Role role_named(std::string_view name) {
  if (name == "system" || name == "developer") return Role::System;
  if (name == "user") return Role::User;
  if (name == "assistant") return Role::Assistant;
  if (name == "tool") return Role::Tool;
  fail(ErrorCode::InvalidArgument, "there is no role {}. Use system, user, assistant or tool.",
       quote(name));
}

}  // namespace godwit
