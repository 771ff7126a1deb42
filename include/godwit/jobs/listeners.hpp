#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "godwit/export.h"
#include "godwit/jobs/core.hpp"

// A listener has on_finished(const Outcome&), which is called exactly once and returns the
// listener's result. For the items before that, it has one of:
//
//   on_item(T)                 any item
//   on_text(std::string_view)  items that are text, or the text of Pieces. It may then also have
//                              on_reasoning(std::string_view). Neither is called with empty text.

namespace godwit::jobs {

template <class T>
class CollectItems {
 public:
  void on_item(T item) { items_.push_back(std::move(item)); }
  std::vector<T> on_finished(const Outcome&) { return std::move(items_); }

 private:
  std::vector<T> items_;
};

class CollectText {
 public:
  void on_text(std::string_view text) { text_ += text; }
  std::string on_finished(const Outcome&) { return std::move(text_); }

 private:
  std::string text_;
};

/// Writes and flushes each piece. If the stream fails, so does the job.
class GODWIT_API WriteText {
 public:
  /// The stream must outlive the job's handle.
  explicit WriteText(std::ostream& stream) : stream_(&stream) {}

  void on_text(std::string_view text);
  void on_finished(const Outcome&) {}

 private:
  std::ostream* stream_;
};

/// To standard output.
class GODWIT_API PrintText : public WriteText {
 public:
  PrintText();
};

/// How a job ended, with its listener's result.
template <class T>
class [[nodiscard]] Finished {
 public:
  Finished(Outcome outcome, std::optional<T> value)
      : outcome_(std::move(outcome)), value_(std::move(value)) {}

  [[nodiscard]] const Outcome& outcome() const { return outcome_; }
  /// Throws the job's error, if it has one. Cancellation is not an error.
  void check() const {
    if (outcome_.error) throw Error(*outcome_.error);
  }

  /// Calls check(), and returns the listener's result.
  T& get() & {
    check();
    return *value_;
  }
  T get() && { return std::move(get()); }
  /// Returns the listener's result even if the job failed, unless on_finished() itself threw.
  T& partial() { return value_ ? *value_ : get(); }

 private:
  Outcome outcome_;
  std::optional<T> value_;
};

namespace detail {

template <class Listener>
using Returned = decltype(std::declval<Listener&>().on_finished(std::declval<const Outcome&>()));
template <class Listener>
using ResultOf =
    std::conditional_t<std::is_void_v<Returned<Listener>>, std::monostate, Returned<Listener>>;

template <class Result>
struct ReceiverWith : Receiver {
  std::optional<Result> result;
};

template <class T, class Listener>
class Adapter final : public ReceiverWith<ResultOf<Listener>> {
 public:
  explicit Adapter(Listener listener) : listener_(std::move(listener)) {}

  void receive(const Item& erased) override {
    T& item = *static_cast<T*>(erased.get());
    if constexpr (requires { listener_.on_item(std::move(item)); }) {
      listener_.on_item(std::move(item));
    } else if constexpr (std::is_same_v<T, Piece>) {
      if constexpr (requires { listener_.on_reasoning(item.reasoning); }) {
        if (!item.reasoning.empty()) listener_.on_reasoning(item.reasoning);
      }
      if (!item.text.empty()) listener_.on_text(item.text);
    } else if (!std::string_view(item).empty()) {
      listener_.on_text(item);
    }
  }

  void finish(const Outcome& outcome) override {
    if constexpr (std::is_void_v<Returned<Listener>>) {
      listener_.on_finished(outcome);
      this->result.emplace();
    } else {
      this->result.emplace(listener_.on_finished(outcome));
    }
  }

 private:
  Listener listener_;
};

}  // namespace detail
}  // namespace godwit::jobs
