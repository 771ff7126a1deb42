#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/integer.hpp"

namespace godwit {

template <class Value>
struct PrefixNode {
  std::optional<Value> value;
  std::size_t length = 0;  ///< Of its key.

  PrefixNode* parent = nullptr;
  std::vector<TokenId> edge;  ///< What its key adds to its parent's.
  std::map<TokenId, std::unique_ptr<PrefixNode>> children;
};

/// A radix tree from token sequences to values. A node keeps its address while it has a value.
template <class Value>
class PrefixTree {
 public:
  using Node = PrefixNode<Value>;

  PrefixTree() = default;
  PrefixTree(const PrefixTree&) = delete;
  PrefixTree& operator=(const PrefixTree&) = delete;

  [[nodiscard]] bool empty() const { return !root_.value && root_.children.empty(); }

  /// Calls `visit(node)` for each key that `tokens` starts with, the shortest first. Returns the
  /// most leading tokens that it shares with any key.
  template <class Visit>
  std::size_t walk(std::span<const TokenId> tokens, const Visit& visit) {
    for (Node* node = &root_;;) {
      if (node->value) visit(*node);
      const auto [child, shared] = descend(*node, tokens);
      if (child == nullptr || shared < child->edge.size()) return node->length + shared;
      node = child;
    }
  }

  /// The node of this key, which is added if it is new. The caller must then give it a value.
  Node& at(std::span<const TokenId> tokens) {
    Node* node = &root_;
    while (node->length < tokens.size()) {
      const auto [child, shared] = descend(*node, tokens);
      if (child == nullptr) return attach(*node, tokens.subspan(node->length));
      node = shared < child->edge.size() ? &split(*child, shared) : child;
    }
    return *node;
  }

  /// Removes a node's value, and every node that is then of no use.
  void erase(Node& emptied) {
    emptied.value.reset();
    for (Node* node = &emptied; node != &root_ && !node->value && node->children.size() < 2;) {
      Node* parent = node->parent;
      const auto place = parent->children.find(node->edge.front());
      if (node->children.empty()) {
        parent->children.erase(place);
      } else {
        std::unique_ptr<Node> heir = std::move(node->children.begin()->second);
        heir->edge.insert(heir->edge.begin(), node->edge.begin(), node->edge.end());
        heir->parent = parent;
        place->second = std::move(heir);
      }
      node = parent;
    }
  }

 private:
  /// The child that `tokens` leads into, and how much of its edge they share.
  static std::pair<Node*, std::size_t> descend(Node& node, std::span<const TokenId> tokens) {
    const std::span rest = tokens.subspan(node.length);
    const auto found = rest.empty() ? node.children.end() : node.children.find(rest.front());
    if (found == node.children.end()) return {nullptr, 0};
    Node& child = *found->second;
    return {&child, std::ranges::mismatch(child.edge, rest).in1 - child.edge.begin()};
  }

  static Node& attach(Node& parent, std::span<const TokenId> edge) {
    auto child = std::make_unique<Node>();
    child->length = parent.length + edge.size();
    child->parent = &parent;
    child->edge.assign(edge.begin(), edge.end());
    return *(parent.children[edge.front()] = std::move(child));
  }

  /// Puts a new node above this one, with the first `count` tokens of its edge.
  static Node& split(Node& node, std::size_t count) {
    std::unique_ptr<Node> lower = std::move(node.parent->children[node.edge.front()]);
    Node& upper = attach(*node.parent, std::span(node.edge).first(count));
    node.edge = {node.edge.begin() + static_cast<std::ptrdiff_t>(count), node.edge.end()};
    node.parent = &upper;
    upper.children[node.edge.front()] = std::move(lower);
    return upper;
  }

  Node root_;
};

}  // namespace godwit
