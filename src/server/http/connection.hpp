#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "server/http/network.hpp"
#include "server/http/server.hpp"
#include "server/http/wire.hpp"
#include "server/http/workers.hpp"

namespace godwit::http {

using Clock = std::chrono::steady_clock;

/// What all connections of a server share.
struct Site {
  Router router;
  ServerOptions options;
  std::optional<Workers> workers;
  std::atomic<bool> draining = false;
  /// The bytes of all bodies in memory. A body may outlive the server.
  std::shared_ptr<std::atomic<std::uint64_t>> held_bytes =
      std::make_shared<std::atomic<std::uint64_t>>(0);

  std::mutex mutex;
  std::condition_variable closed;
  int connections = 0;  ///< Under the mutex.
};

/// One request on a connection, from its first byte until every handler has released it.
struct Turn {
  explicit Turn(std::shared_ptr<std::atomic<std::uint64_t>> total) : all_held(std::move(total)) {}
  ~Turn() { *all_held -= held; }

  Request request;
  AccessRecord record;  ///< For the connection's thread only, as is the next.
  Headers headers;      ///< A handler's, for the response.
  std::shared_ptr<std::atomic<std::uint64_t>> all_held;
  std::uint64_t held = 0;
  std::atomic<bool> lost = false;  ///< The connection closed before the response was complete.
  std::atomic<bool> draining = false;
};

/// Reads requests from a socket and writes their responses, one after another. It belongs to one
/// loop's thread, and stays in that loop's set until it closes.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Set = std::unordered_set<std::shared_ptr<Connection>>;

  /// A `surplus` connection is over the limit, and gets only one quick answer.
  Connection(Site& site, std::shared_ptr<Loop> loop, Set& set, std::unique_ptr<Socket> socket,
             bool surplus);

  void start();
  void check_deadlines(Clock::time_point now);
  /// Closes now if no request is in progress, and otherwise after it.
  void drain();
  /// Ends a request in progress with an error. Returns whether its response was incomplete.
  bool cut_off();
  void close();

  /// Whether this turn is still being served. The calls below implement Exchange for it.
  [[nodiscard]] bool serves(const Turn& turn) const;
  void respond(Response response);
  void refuse(const Refusal& refusal);
  void write(std::string_view part, Task sent);
  void end(std::string_view part);
  void after(std::chrono::milliseconds delay, Task task);
  void offload(Task task);
  void on_hang_up(Task task) { hang_up_ = std::move(task); }
  void on_cut_off(std::function<void(const Refusal&)> task) { cut_off_ = std::move(task); }
  /// Called when every handler has released the turn.
  void abandon();

 private:
  enum class Phase {
    Head,
    Body,
    Serving,
    Finishing,  ///< The whole response is waiting to be sent.
    /// Input is thrown away until the peer closes. Closing with some unread would reset the
    /// connection, and could take the response with it.
    Lingering,
    Closed,
  };

  void begin_turn();
  void read();
  void parse();
  void admit();
  void count_body();
  void dispatch();

  /// Adds our own headers, and decides whether the connection goes on.
  void prepare(Response& response, const Refusal* refusal);
  void send_whole(Response response, const Refusal* refusal);
  void send_part(std::string_view part, bool last);
  void finish();
  void log();
  void flush();
  void on_flushed();

  /// The end of the idle time from now, or of `most_seconds` if that is sooner.
  [[nodiscard]] Clock::time_point deadline(double most_seconds = 1e9) const;

  static constexpr Clock::time_point kNever = Clock::time_point::max();

  Site& site_;
  std::shared_ptr<Loop> loop_;
  Set& set_;
  std::unique_ptr<Socket> socket_;
  bool surplus_;
  Phase phase_ = Phase::Head;

  std::shared_ptr<Turn> turn_;
  std::optional<RequestParser> parser_;
  const Route* route_ = nullptr;
  Clock::time_point began_;
  Framing framing_;
  bool streaming_ = false;
  Timer timer_;
  Task hang_up_;
  std::function<void(const Refusal&)> cut_off_;

  std::string input_;
  bool reading_ = false;
  std::size_t paced_bytes_ = 0;  ///< The size of the body when its deadline was last moved.
  Clock::time_point read_deadline_ = kNever;

  std::string output_, in_flight_;
  std::size_t flown_ = 0;
  std::vector<Task> sent_;  ///< Tasks to run once both buffers are empty.
  Clock::time_point write_deadline_ = kNever;
};

}  // namespace godwit::http
