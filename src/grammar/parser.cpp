#include "grammar/parser.hpp"

#include <algorithm>
#include <map>

namespace godwit::grammar {
namespace {

using NodeKind = Network::Kind;

/// The compiler makes it first, so it is also the first item of any state that has it.
constexpr NodeId kAcceptNode = 0;

/// What an item costs to hash, sort and keep, in steps of the budget.
constexpr std::size_t kItemSteps = 4;

}  // namespace

Parser::Parser(std::shared_ptr<const Network> network)
    : network_(std::move(network)),
      class_of_(network_->class_of),
      classes_(network_->class_examples.size()) {
  intern_state(reading_);
  const std::uint32_t no_callers = frames_.intern(waiting_);
  pending_.push_back({.node = network_->start, .frame = no_callers});
  start_ = close();
}

StateId Parser::next(StateId state, std::string_view text) {
  for (const char byte : text) state = next(state, static_cast<std::uint8_t>(byte));
  return state;
}

bool Parser::complete(StateId state) const {
  return state != kDead && states_[state].front().node == kAcceptNode;
}

bool Parser::can_go_on(StateId state) const {
  return state != kDead && states_[state].back().node != kAcceptNode;
}

StateId Parser::discover(StateId state, std::uint8_t byte) {
  budget_.spend(states_[state].size() + classes_ / 8);
  pending_.clear();
  ByteSet alike = ~ByteSet();  // The bytes that the same items read.
  for (const Item& item : states_[state]) {
    if (item.node == kAcceptNode) continue;
    const Network::Node& node = network_->nodes[item.node];
    const ByteSet& set = network_->sets[node.operand];
    if (set[byte]) pending_.push_back({.node = node.next, .frame = item.frame});
    alike &= set[byte] ? set : ~set;
  }
  const StateId target = pending_.empty() ? kDead : close();
  StateId* row = &table_[state * classes_];
  for (std::size_t i = 0; i < classes_; ++i) {
    if (alike[network_->class_examples[i]]) row[i] = target;
  }
  return target;
}

StateId Parser::close() {
  seen_.clear();
  reading_.clear();
  waiting_.clear();
  while (!pending_.empty()) {
    const Item item = pending_.back();
    pending_.pop_back();
    budget_.spend(kItemSteps);
    if (network_->nodes[item.node].live && seen_.insert(item)) expand(item);
  }
  const std::uint32_t here = frames_.intern(waiting_);
  for (Item& item : reading_) {
    if (item.frame == kHere) item.frame = here;
  }
  return intern_state(reading_);
}

void Parser::expand(const Item& item) {
  const Network::Node& node = network_->nodes[item.node];
  const Item after{.node = node.next, .frame = item.frame};
  switch (node.kind) {
    case NodeKind::Read:
    case NodeKind::Accept: reading_.push_back(item); break;
    case NodeKind::Fork:
      pending_.push_back(after);
      pending_.push_back({.node = node.operand, .frame = item.frame});
      break;
    case NodeKind::Call:
      if (node.least == 0) pending_.push_back(after);
      await(node.operand, after);
      break;
    case NodeKind::Repeat:
      if (item.count >= node.least) pending_.push_back(after);
      if (item.count < node.most) {
        // With no upper bound, all counts from the minimum on are equivalent.
        const bool enough = node.most == kUnbounded && item.count >= node.least;
        await(node.operand,
              {.node = item.node, .count = item.count + (enough ? 0 : 1), .frame = item.frame});
      }
      break;
    case NodeKind::Return:
      // A rule that began here has read nothing, and its callers have gone past it already.
      if (item.frame != kHere) add_callers(item.frame, node.operand, pending_);
      break;
  }
}

void Parser::await(RuleId rule, Item then) {
  pending_.push_back({.node = network_->entries[rule], .frame = kHere});
  // A caller that would only return is replaced by its own callers. Right recursion so takes
  // constant time and space, and its states recur.
  returns_.assign(1, then);
  while (!returns_.empty()) {
    Item item = returns_.back();
    returns_.pop_back();
    budget_.spend(kItemSteps);
    item.awaited = rule + 1;  // Distinguishes it from a pending item.
    if (!seen_.insert(item)) continue;
    const Network::Node& node = network_->nodes[item.node];
    if (node.kind == NodeKind::Return && item.frame != kHere) {
      add_callers(item.frame, node.operand, returns_);
    } else {
      item.awaited = rule;
      waiting_.push_back(item);
    }
  }
}

void Parser::add_callers(std::uint32_t frame, RuleId rule, std::vector<Item>& to) {
  for (const Item& item : std::ranges::equal_range(frames_[frame], rule, {}, &Item::awaited)) {
    to.push_back({0, item.node, item.count, item.frame == kHere ? frame : item.frame});
  }
}

StateId Parser::intern_state(std::vector<Item>& items) {
  const StateId state = states_.intern(items);
  if (state * classes_ == table_.size()) {
    table_.resize(table_.size() + classes_, kUnknown);
    budget_.spend(classes_);
  }
  return state;
}

StateId Parser::adopt(const Parser& other, StateId state, std::size_t most_bytes) {
  std::map<std::uint32_t, std::uint32_t> renumbered;
  std::vector<std::span<const Item>> unread{other.states_[state]};
  for (std::size_t bytes = 0; !unread.empty();) {
    const std::span<const Item> items = unread.back();
    unread.pop_back();
    bytes += items.size_bytes();
    if (bytes > most_bytes) {
      fail(ErrorCode::InvalidArgument,
           "The grammar needs more than {} bytes to follow this text, which is the limit. Make it "
           "less ambiguous.",
           most_bytes);
    }
    for (const Item& item : items) {
      if (item.frame != kHere && renumbered.try_emplace(item.frame).second) {
        unread.push_back(other.frames_[item.frame]);
      }
    }
  }

  const auto translate = [&](std::span<const Item> items) -> std::vector<Item>& {
    reading_.assign(items.begin(), items.end());
    for (Item& item : reading_) {
      if (item.frame != kHere) item.frame = renumbered[item.frame];
    }
    return reading_;
  };
  // A frame names only older ones, which come first.
  for (auto& [theirs, ours] : renumbered) ours = frames_.intern(translate(other.frames_[theirs]));
  return intern_state(translate(other.states_[state]));
}

// Each repetition reads a byte or more, so a count rises by at most `horizon`.
std::vector<Item>& Parser::blur(std::span<const Item> items, std::uint32_t horizon) {
  reading_.assign(items.begin(), items.end());
  for (Item& item : reading_) {
    if (item.frame != kHere) item.frame = frame_stand_ins_[item.frame];
    const Network::Node& node = network_->nodes[item.node];
    if (node.kind != NodeKind::Repeat) continue;
    const std::uint64_t reach = std::uint64_t{item.count} + horizon;
    if (reach < node.least) item.count = 0;
    if (item.count > node.least && reach < node.most) item.count = node.least;
  }
  return reading_;
}

StateId Parser::stand_in(StateId state, std::uint32_t horizon) {
  for (const Item& item : states_[state]) {
    // A frame names only older ones.
    while (frame_stand_ins_.size() <= item.frame)
      frame_stand_ins_.push_back(frames_.intern(blur(frames_[frame_stand_ins_.size()], horizon)));
  }
  return intern_state(blur(states_[state], horizon));
}

std::size_t Parser::memory() const {
  return frames_.memory() + states_.memory() +
         (table_.capacity() + frame_stand_ins_.capacity()) * sizeof(StateId);
}

std::size_t Parser::scratch_memory() const {
  return (pending_.capacity() + reading_.capacity() + waiting_.capacity() + returns_.capacity()) *
             sizeof(Item) +
         seen_.memory();
}

}  // namespace godwit::grammar
