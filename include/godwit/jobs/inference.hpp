#pragma once

#include <memory>
#include <string>
#include <utility>

#include "godwit/jobs/job.hpp"

namespace godwit::jobs {

/// A hosted model, a handler, and the workers for its jobs. Any thread may start jobs.
template <class M, class I, class O, class S = detail::Nothing>
class Inference {
 public:
  Inference(std::unique_ptr<M> model, detail::ErasedHandler<M, I, O, S> handler,
            const Limits& limits)
      : host_(std::make_shared<Host<M>>(std::move(model))),
        handler_(std::move(handler)),
        pool_(detail::open_pool(limits)) {}
  Inference(Inference&& other) noexcept = default;
  Inference& operator=(Inference&& other) noexcept {
    std::swap(host_, other.host_);
    std::swap(handler_, other.handler_);
    std::swap(pool_, other.pool_);
    return *this;
  }
  /// Cancels the unfinished jobs and waits for them, so a job must not destroy its own Inference.
  ~Inference() {  // NOLINT(bugprone-exception-escape)
    if (pool_) close(Unfinished::Cancel);
  }

  Job<M, I, O, S> infer(I input = {}) const {
    return {pool_, std::make_unique<detail::BoundHandler<M, I, O, S>>(handler_, model(),
                                                                      std::move(input))};
  }
  /// Builds an input that is a struct or a tuple from its members.
  template <class... Members>
    requires(sizeof...(Members) > 1 || (!std::is_convertible_v<Members, I> || ...))
  Job<M, I, O, S> infer(Members&&... members) const {
    return infer(I{std::forward<Members>(members)...});
  }

  [[nodiscard]] ModelAccessor<M> model() const { return ModelAccessor<M>(host_); }

  /// Refuses new jobs, waits for the others, and gives the model back.
  M into_model(Unfinished unfinished = Unfinished::Cancel) && {
    const std::unique_ptr<M> model = close(unfinished);
    if (!model) throw Error(ErrorCode::InvalidArgument, "the model was given back already.");
    return std::move(*model);
  }

 private:
  std::unique_ptr<M> close(Unfinished unfinished) {
    detail::close_pool(*pool_, unfinished);
    return host_->take();
  }

  std::shared_ptr<Host<M>> host_;
  detail::ErasedHandler<M, I, O, S> handler_;
  std::shared_ptr<detail::WorkerPool> pool_;
};

/// How Builder::init() makes a model. Specialise it for a type that has no static init().
template <class M>
struct Init {
  template <class Args>
  static M init(Args&& args, const std::string& device) {
    return M::init(std::forward<Args>(args), device);
  }
};

/// Builder<M>::init(args, device).build(handler), or the same from with_model(model).
template <class M>
class [[nodiscard]] Builder {
 public:
  /// Throws what the model's own init() throws.
  template <class Args>
  static Builder init(Args&& args, const std::string& device = "auto") {
    // NOLINTNEXTLINE(modernize-make-unique): that would need a model that can be moved.
    return Builder(std::unique_ptr<M>(new M(Init<M>::init(std::forward<Args>(args), device))));
  }
  static Builder with_model(M model) { return Builder(std::make_unique<M>(std::move(model))); }

  /// `handler` is a function or a lambda with parameters from godwit/jobs/needs.hpp, and is called
  /// by several threads at once. It returns nothing, its last item, or Async.
  template <class Handler>
  auto build(Handler handler, const Limits& limits = {}) && {
    using Signature = detail::SignatureOf<Handler>;
    return Inference<M, typename Signature::Input, typename Signature::Output,
                     typename Signature::JobState>(
        std::move(model_), Signature::template erase<M>(std::move(handler)), limits);
  }

 private:
  explicit Builder(std::unique_ptr<M> model) : model_(std::move(model)) {}

  std::unique_ptr<M> model_;
};

}  // namespace godwit::jobs
