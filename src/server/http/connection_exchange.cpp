#include "server/http/connection_exchange.hpp"

#include <utility>

#include "server/http/memory_reserve.hpp"

namespace godwit::http {
namespace {

/// A turn, as it is reached from other threads. It does not keep the exchange alive.
struct Link {
  std::shared_ptr<Loop> loop;
  std::weak_ptr<Connection> connection;
  std::shared_ptr<Turn> turn;

  template <class Action>
  void apply(Action& action) const {
    const std::shared_ptr<Connection> target = connection.lock();
    if (target && target->serves(*turn)) action(*target);
  }
};

using LinkPtr = std::shared_ptr<const Link>;

template <class Action>
void act_later(const LinkPtr& link, Action action) {
  link->loop->post([link, action = std::move(action)]() mutable { link->apply(action); });
}

template <class Action>
void act(const LinkPtr& link, Action action) {
  link->loop->is_this_thread() ? link->apply(action) : act_later(link, std::move(action));
}

void send_refusal(const LinkPtr& link, const std::exception& error) {
  despite_shortage(
      [&] { act(link, [refusal = Refusal::of(error)](Connection& to) { to.refuse(refusal); }); });
}

class ConnectionExchange final : public Exchange {
 public:
  explicit ConnectionExchange(LinkPtr link) : link_(std::move(link)) {}

  // Posted even from the loop's own thread, to keep its order with calls from other threads.
  ~ConnectionExchange() override {
    despite_shortage([&] { act_later(link_, [](Connection& to) { to.abandon(); }); });
  }

  [[nodiscard]] const Request& request() const override { return link_->turn->request; }
  [[nodiscard]] bool draining() const override { return link_->turn->draining; }

  void release_body() override {
    act(link_, [turn = link_->turn](Connection&) {
      std::string().swap(turn->request.body);
      *turn->all_held -= std::exchange(turn->held, 0);
    });
  }

  void add_header(std::string name, std::string value) override {
    act(link_, [turn = link_->turn, header = std::pair(std::move(name), std::move(value))](
                   Connection&) { turn->headers.push_back(header); });
  }

  void respond(Response response) override {
    act(link_, [response = std::move(response)](Connection& to) mutable {
      to.respond(std::move(response));
    });
  }

  void refuse(const std::exception& error) override { send_refusal(link_, error); }

  void write(std::string bytes, Task sent) override {
    act(link_, [bytes = std::move(bytes), sent = guarded(std::move(sent))](Connection& to) mutable {
      to.write(bytes, std::move(sent));
    });
  }

  void end(std::string bytes) override {
    act(link_, [bytes = std::move(bytes)](Connection& to) { to.end(bytes); });
  }

  void post(Task task) override {
    act_later(link_, [task = guarded(std::move(task))](Connection&) { task(); });
  }

  void after(std::chrono::milliseconds delay, Task task) override {
    act(link_, [delay, task = guarded(std::move(task))](Connection& to) { to.after(delay, task); });
  }

  void offload(Task task) override {
    Task unless_lost = [turn = link_->turn, task = guarded(std::move(task))] {
      if (!turn->lost) task();
    };
    act(link_,
        [task = std::move(unless_lost)](Connection& to) mutable { to.offload(std::move(task)); });
  }

  void on_hang_up(Task task) override {
    link_->loop->post([link = link_, task = guarded(std::move(task))] {
      const auto keep = [&](Connection& to) { to.on_hang_up(task); };
      link->turn->lost ? task() : link->apply(keep);
    });
  }

  void on_cut_off(std::function<void(const Refusal&)> task) override {
    act(link_, [task = std::move(task)](Connection& to) { to.on_cut_off(task); });
  }

  void report(Figures figures) override { link_->turn->record.figures = std::move(figures); }

 private:
  [[nodiscard]] Task guarded(Task task) const {
    if (!task) return nullptr;
    return [link = link_, task = std::move(task)] {
      try {
        task();
      } catch (const std::exception& error) {
        send_refusal(link, error);
      }
    };
  }

  LinkPtr link_;
};

}  // namespace

ExchangePtr make_exchange(std::shared_ptr<Loop> loop, std::weak_ptr<Connection> connection,
                          std::shared_ptr<Turn> turn) {
  fill_memory_reserve();
  return std::make_shared<ConnectionExchange>(
      std::make_shared<Link>(Link{std::move(loop), std::move(connection), std::move(turn)}));
}

}  // namespace godwit::http
