#include "grammar/network.hpp"

#include <numeric>
#include <unordered_map>

namespace godwit::grammar {
namespace {

using NodeKind = Network::Kind;
using Node = Network::Node;

class Compiler {
 public:
  Compiler(Rules& rules, Network& network) : rules_(rules), network_(network) {}

  void run(const Expr& sentence) {
    network_.start = compile(*sentence, add({NodeKind::Accept}));
    // Compiling a rule may add others.
    for (RuleId rule = 0; rule < rules_.bodies().size(); ++rule) {
      const Expr body = rules_.bodies()[rule];
      network_.entries.push_back(compile(*body, add({.kind = NodeKind::Return, .operand = rule})));
    }
  }

 private:
  NodeId add(Node node) {
    if (network_.nodes.size() == kMostNodes) {
      fail(ErrorCode::InvalidArgument,
           "The grammar compiles to more than {} nodes, which is the limit. Make it smaller.",
           kMostNodes);
    }
    network_.nodes.push_back(node);
    return network_.nodes.size() - 1;
  }

  NodeId fork(NodeId a, NodeId b) { return add({.kind = NodeKind::Fork, .next = a, .operand = b}); }

  NodeId read(const SymbolSet& symbols, NodeId next) {
    ByteSet bytes;
    for (const auto range : symbols.ranges()) {
      bytes |= ~ByteSet() >> (255 - (range.last - range.first)) << range.first;
    }
    const auto [entry, added] = set_numbers_.try_emplace(bytes, network_.sets.size());
    if (added) network_.sets.push_back(bytes);
    return add({.kind = NodeKind::Read, .next = next, .operand = entry->second});
  }

  /// Returns the node at which `expression` begins, given the one that follows it.
  NodeId compile(const Expression& expression, NodeId next) {
    rules_.budget().spend(1);
    const std::vector<Expr>& parts = expression.parts;
    switch (expression.kind) {
      case Expression::Kind::Symbols: return read(expression.symbols, next);
      case Expression::Kind::Repeat: return compile_repeat(expression, next);
      case Expression::Kind::Rule:
        return add({.kind = NodeKind::Call,
                    .must_read = expression.least == 1,
                    .next = next,
                    .operand = expression.rule,
                    .least = 1});
      case Expression::Kind::Choice: {
        if (parts.empty()) return read({}, next);
        NodeId entry = compile(*parts[0], next);
        for (std::size_t i = 1; i < parts.size(); ++i)
          entry = fork(entry, compile(*parts[i], next));
        return entry;
      }
      default:
        for (std::size_t i = parts.size(); i-- > 0;) next = compile(*parts[i], next);
        return next;
    }
  }

  NodeId compile_repeat(const Expression& repeat, NodeId next) {
    const Expr& part = repeat.parts[0];
    if (repeat.most == 1) return fork(compile(*part, next), next);
    if (repeat.most == kUnbounded && repeat.least <= 1) {
      const NodeId again = fork(next, next);
      const NodeId body = compile(*part, again);
      network_.nodes[again].operand = body;
      return repeat.least == 0 ? again : body;
    }
    const bool is_call = part->kind == Expression::Kind::Rule && part->least == 0;
    const RuleId rule = (is_call ? part : rules_.share(part))->rule;
    return add({.kind = NodeKind::Repeat,
                .next = next,
                .operand = rule,
                .least = repeat.least,
                .most = repeat.most});
  }

  Rules& rules_;
  Network& network_;
  std::unordered_map<ByteSet, std::uint32_t> set_numbers_;
};

template <class Visit>
void for_each_successor(const Network& network, const Node& node, const Visit& visit) {
  if (node.kind == NodeKind::Return || node.kind == NodeKind::Accept) return;
  visit(node.next);
  if (node.kind == NodeKind::Fork) visit(node.operand);
  if (node.kind == NodeKind::Call || node.kind == NodeKind::Repeat)
    visit(network.entries[node.operand]);
}

/// Finds the nodes from which the end of their rule is reached, working back from the ends.
class Reach {
 public:
  explicit Reach(const Network& network) : network_(network), starts_(network.nodes.size() + 1) {
    for (const Node& node : network.nodes) {
      for_each_successor(network, node, [&](NodeId successor) { ++starts_[successor]; });
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    predecessors_.resize(starts_.back());
    for (NodeId id = 0; id < network.nodes.size(); ++id) {
      for_each_successor(network, network.nodes[id],
                         [&](NodeId successor) { predecessors_[--starts_[successor]] = id; });
    }
  }

  [[nodiscard]] std::vector<bool> find(bool may_read) const {
    std::vector<bool> reaches(network_.nodes.size());
    const auto holds = [&](const Node& node) -> bool {
      switch (node.kind) {
        case NodeKind::Read:
          return may_read && reaches[node.next] && network_.sets[node.operand].any();
        case NodeKind::Fork: return reaches[node.next] || reaches[node.operand];
        case NodeKind::Call:
        case NodeKind::Repeat:
          return reaches[node.next] && (may_read || !node.must_read) &&
                 (node.least == 0 || reaches[network_.entries[node.operand]]);
        default: return true;
      }
    };
    std::vector<NodeId> found;
    const auto examine = [&](NodeId id) {
      if (reaches[id] || !holds(network_.nodes[id])) return;
      reaches[id] = true;
      found.push_back(id);
    };
    for (NodeId first = 0; first < reaches.size(); ++first) {
      examine(first);
      while (!found.empty()) {
        const NodeId id = found.back();
        found.pop_back();
        for (auto i = starts_[id]; i < starts_[id + 1]; ++i) examine(predecessors_[i]);
      }
    }
    return reaches;
  }

 private:
  const Network& network_;
  std::vector<std::uint32_t> starts_;
  std::vector<NodeId> predecessors_;
};

void analyse(Network& network) {
  const Reach reach(network);
  const std::vector<bool> live = reach.find(true);
  const std::vector<bool> empty = reach.find(false);
  for (NodeId id = 0; id < network.nodes.size(); ++id) {
    Node& node = network.nodes[id];
    node.live = live[id];
    const bool calls = node.kind == NodeKind::Call || node.kind == NodeKind::Repeat;
    if (calls && !node.must_read && empty[network.entries[node.operand]]) node.least = 0;
  }
}

void classify_bytes(Network& network) {
  network.class_examples = {0};
  for (const ByteSet& set : network.sets) {
    // By old class and membership, the new class plus one.
    std::array<std::array<std::uint16_t, 2>, 256> renamed{};
    network.class_examples.clear();
    for (int byte = 0; byte < 256; ++byte) {
      std::uint16_t& name = renamed[network.class_of[byte]][set[byte]];
      if (name == 0) {
        network.class_examples.push_back(byte);
        name = network.class_examples.size();
      }
      network.class_of[byte] = name - 1;
    }
  }
}

}  // namespace

bool Network::has_bytes(RuleId rule) const {
  std::vector<bool> seen(nodes.size());
  std::vector<NodeId> pending{entries[rule]};
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (seen[id] || !nodes[id].live) continue;
    if (nodes[id].kind == NodeKind::Read) return true;
    seen[id] = true;
    for_each_successor(*this, nodes[id], [&](NodeId successor) { pending.push_back(successor); });
  }
  return false;
}

std::size_t Network::memory() const {
  return nodes.capacity() * sizeof(Node) + entries.capacity() * sizeof(NodeId) +
         sets.capacity() * sizeof(ByteSet);
}

Network compile_network(Rules rules, const Expr& sentence) {
  Network network;
  Compiler(rules, network).run(sentence);
  analyse(network);
  classify_bytes(network);
  return network;
}

}  // namespace godwit::grammar
