#include "engine/prefix_tree.hpp"

#include <gtest/gtest.h>

#include "base/random.hpp"

namespace godwit::test {
namespace {

TEST(PrefixTree, AgreesWithAListOfItsKeys) {
  using Key = std::vector<TokenId>;
  using Node = PrefixTree<Key>::Node;
  Random random(1);
  PrefixTree<Key> tree;
  std::map<Key, Node*> keys;
  for (int round = 0; round < 5000; ++round) {
    Key key(random.next() % 9);
    for (TokenId& token : key) token = static_cast<TokenId>(random.next() % 2);

    std::vector<Key> expected, found;
    std::size_t shared = 0;
    for (const auto& [other, node] : keys) {
      const std::size_t common = std::ranges::mismatch(other, key).in1 - other.begin();
      shared = std::max(shared, common);
      if (common == other.size()) expected.push_back(other);
    }
    ASSERT_EQ(tree.walk(key, [&](Node& node) { found.push_back(*node.value); }), shared);
    ASSERT_EQ(found, expected);

    Node& node = tree.at(key);
    node.value = key;
    ASSERT_EQ(keys.emplace(key, &node).first->second, &node);
    while (keys.size() > random.next() % 40) {
      const auto victim = std::next(keys.begin(), static_cast<int>(random.next() % keys.size()));
      tree.erase(*victim->second);
      keys.erase(victim);
    }
    ASSERT_EQ(tree.empty(), keys.empty());
  }
}

}  // namespace
}  // namespace godwit::test
