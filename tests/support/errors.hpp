#pragma once

#include <initializer_list>
#include <string_view>

#include <gtest/gtest.h>

#include "godwit/error.hpp"

namespace godwit::test {

/// For EXPECT_TRUE: `action` throws an Error with this code, whose message has all these parts.
template <class Action>
testing::AssertionResult fails_with(const Action& action, ErrorCode code,
                                    std::initializer_list<std::string_view> parts) {
  try {
    (void)action();
  } catch (const Error& error) {
    if (error.code() != code) {
      return testing::AssertionFailure()
             << "the code is " << static_cast<int>(error.code()) << ": " << error.what();
    }
    for (const std::string_view part : parts) {
      if (std::string_view(error.what()).find(part) == std::string_view::npos) {
        return testing::AssertionFailure() << '"' << part << "\" is not in: " << error.what();
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace godwit::test
