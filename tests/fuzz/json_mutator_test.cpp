#include "fuzz/json_mutator.hpp"

#include <set>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

namespace godwit::fuzz {
namespace {

TEST(JsonMutator, KeepsJsonValidAndLeavesWhatSurroundsIt) {
  const std::string donors[] = {R"({"a":[1,{"b":"},\""}],"c":{},"d":null})"};
  Random random(1);
  std::set<std::string> seen;
  for (int i = 0; i < 500; ++i) {
    const std::string text = mutate_json("/path " + donors[0] + " data", donors, random);
    ASSERT_TRUE(text.starts_with("/path ") && text.ends_with(" data")) << text;
    const std::string object = text.substr(6, text.size() - 11);
    ASSERT_TRUE(nlohmann::json::accept(object)) << text;
    ASSERT_EQ(end_of_object(text.substr(6)), object.size()) << text;
    seen.insert(object);
  }
  EXPECT_GT(seen.size(), 100);
}

}  // namespace
}  // namespace godwit::fuzz
