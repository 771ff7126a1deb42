#include "server/core/replica_router.hpp"

#include <gtest/gtest.h>

namespace godwit::server {
namespace {

Request chat_about(int topic, int turns) {
  Chat chat{{{Role::System, std::string(3000, 's')}}};
  for (int turn = 0; turn < turns; ++turn)
    chat.messages.push_back({Role::User, std::to_string(topic) + " " + std::to_string(turn)});
  return {.prompt = chat};
}

std::size_t route(ReplicaRouter& router, const Request& request, const std::vector<int>& loads) {
  return router.choose(request, request.prompt, loads);
}

TEST(ReplicaRouter, UnrelatedPromptsTakeTurns) {
  ReplicaRouter router(3);
  for (std::size_t i = 0; i < 9; ++i)
    EXPECT_EQ(route(router, {.prompt = std::to_string(i)}, {0, 0, 0}), i % 3);
}

TEST(ReplicaRouter, ConversationsSpreadAndThenStay) {
  ReplicaRouter router(2);
  std::vector<int> loads(2);
  std::vector<std::size_t> homes;
  for (int topic = 0; topic < 40; ++topic)
    ++loads[homes.emplace_back(route(router, chat_about(topic, 1), loads))];
  EXPECT_EQ(loads, std::vector({20, 20}));
  for (int topic = 40; topic-- > 0;)
    EXPECT_EQ(route(router, chat_about(topic, 3), {23, 20}), homes[topic]);
}

TEST(ReplicaRouter, ALongTextFindsItsStartUnlessThatReplicaIsOverloaded) {
  ReplicaRouter router(2);
  const std::string document(200'000, 'd');
  EXPECT_EQ(route(router, {.prompt = document + "Who?"}, {9, 0}), 1U);
  EXPECT_EQ(route(router, {.prompt = document + "Why?"}, {0, 4}), 1U);
  EXPECT_EQ(route(router, {.prompt = document, .tenant = "another"}, {0, 4}), 0U);
  EXPECT_EQ(route(router, {.prompt = document + "How?"}, {0, 5}), 0U);
}

}  // namespace
}  // namespace godwit::server
