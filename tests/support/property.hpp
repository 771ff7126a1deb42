#pragma once

#include <sstream>

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace godwit::test {

/// For EXPECT_TRUE: a rapidcheck property holds for `cases` inputs drawn from a fixed seed.
template <class Property>
testing::AssertionResult holds(Property&& property, int cases = 100) {
  rc::detail::TestParams params;
  params.seed = 20261225;
  params.maxSuccess = cases;
  const auto result = rc::detail::checkTestable(std::forward<Property>(property),
                                                rc::detail::TestMetadata{}, params);
  if (result.template is<rc::detail::SuccessResult>()) return testing::AssertionSuccess();
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  return testing::AssertionFailure() << message.str();
}

}  // namespace godwit::test
