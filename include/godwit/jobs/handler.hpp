#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "godwit/jobs/needs.hpp"

// How a handler's signature is read, and its parameters are supplied.

namespace godwit::jobs::detail {

/// Stands for the input, the items or the state of a handler that has none.
using Nothing = std::monostate;

/// `S` is the handler's parameter: State<…>, std::optional<State<…>> or Nothing.
template <class M, class I, class O, class S>
using Needs = std::tuple<In<I>, ModelAccessor<M>, Devices, OutStream<O>, CancelToken, Waker, S>;

template <class M, class I, class O, class S>
using ErasedHandler = std::function<Async(Needs<M, I, O, S>&, Outcome&)>;

template <class P>
struct Parameter {
  using Input = void;
  using Output = void;
  using JobState = void;
};
template <class T>
struct Parameter<In<T>> : Parameter<void> {
  using Input = T;
};
template <class T>
struct Parameter<OutStream<T>> : Parameter<void> {
  using Output = T;
};
template <class T>
struct Parameter<State<T>> : Parameter<void> {
  using JobState = State<T>;
  using Value = T;
  static constexpr bool kRequired = true;
};
template <class T>
struct Parameter<std::optional<State<T>>> : Parameter<void> {
  using JobState = std::optional<State<T>>;
  using Value = T;
};

template <class S>
concept RequiredState = Parameter<S>::kRequired;

/// The first type that is not void.
template <class T, class... Rest>
struct First : std::type_identity<T> {};
template <class... Rest>
struct First<void, Rest...> : First<Rest...> {};

template <class P, class... Supplied>
decltype(auto) supply(std::tuple<Supplied...>& needs, Outcome& outcome) {
  using Need = std::remove_cvref_t<P>;
  if constexpr (std::is_same_v<P, Outcome&>) {
    return (outcome);
  } else {
    static_assert((std::is_same_v<Need, Supplied> || ...),
                  "a handler's parameters must have the types that godwit/jobs/needs.hpp lists");
    return static_cast<P&&>(std::get<Need>(needs));
  }
}

template <class Function>
struct Signature;

template <class R, class... P>
struct Signature<std::function<R(P...)>> {
  using LastItem = std::conditional_t<std::is_same_v<R, Async>, void, R>;
  using Input = typename First<typename Parameter<std::remove_cvref_t<P>>::Input..., Nothing>::type;
  using Output = typename First<typename Parameter<std::remove_cvref_t<P>>::Output..., LastItem,
                                Nothing>::type;
  using JobState =
      typename First<typename Parameter<std::remove_cvref_t<P>>::JobState..., Nothing>::type;

  template <class M, class Handler>
  static ErasedHandler<M, Input, Output, JobState> erase(Handler handler) {
    return [shared = std::make_shared<const Handler>(std::move(handler))](
               [[maybe_unused]] auto& needs, [[maybe_unused]] Outcome& outcome) {
      const auto call = [&] { return (*shared)(supply<P>(needs, outcome)...); };
      if constexpr (std::is_same_v<R, Async>) {
        return call();
      } else if constexpr (std::is_void_v<R>) {
        call();
        return Async();
      } else {
        const OutStream<Output> out = std::get<OutStream<Output>>(needs);
        out.emit(call());
        return Async();
      }
    };
  }
};

template <class Handler>
using SignatureOf = Signature<decltype(std::function(std::declval<Handler>()))>;

/// One job's arguments. They outlive a coroutine, so the coroutine may take them by reference.
template <class M, class I, class O, class S>
struct BoundHandler final : Work {
  BoundHandler(ErasedHandler<M, I, O, S> erased, ModelAccessor<M> accessor, I given)
      : handler(std::move(erased)), model(std::move(accessor)), input{std::move(given)} {
    if constexpr (!RequiredState<S>) state.emplace();
  }

  Async start(const std::shared_ptr<Control>& job, Outcome& outcome) override {
    needs.emplace(std::move(input), model, std::move(devices), OutStream<O>(job), job->token(),
                  Waker(job), std::move(*state));
    return handler(*needs, outcome);
  }

  ErasedHandler<M, I, O, S> handler;
  ModelAccessor<M> model;
  In<I> input;
  Devices devices;
  std::optional<S> state;
  std::optional<Needs<M, I, O, S>> needs;
};

}  // namespace godwit::jobs::detail
