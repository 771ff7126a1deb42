#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

// Sockets, TLS and timers: a thin wrapper around Asio, so that only one file pays its compile time.

namespace godwit::http {

using Task = std::function<void()>;

/// A thread that runs tasks and the callbacks of its sockets and timers, one at a time.
class Loop {
 public:
  struct Parts;

  Loop();
  ~Loop();

  /// From any thread. After finish(), it drops the task.
  void post(Task task);
  [[nodiscard]] bool is_this_thread() const;
  /// Runs a last task, which must close every socket and cancel every timer, and ends the thread.
  void finish(Task last);

  [[nodiscard]] Parts& parts() { return *parts_; }

 private:
  std::unique_ptr<Parts> parts_;
};

/// For its loop's thread only.
class Timer {
 public:
  explicit Timer(Loop& loop);
  ~Timer();

  /// Replaces any earlier task.
  void start(std::chrono::milliseconds delay, Task task);
  void cancel();

 private:
  struct Parts;
  std::shared_ptr<Parts> parts_;
};

/// For its loop's thread only. A read and a write may be in progress together. Their callbacks
/// always run, never within the call, and must keep the socket alive until then.
class Socket {
 public:
  struct Parts;

  explicit Socket(std::unique_ptr<Parts> parts);
  ~Socket();

  [[nodiscard]] bool is_from_loopback() const;

  /// Gives nothing if the peer has gone. The first read includes the TLS handshake.
  void read(std::function<void(std::string_view)> done);
  /// Gives how many of the bytes were sent, or 0 if the peer has gone. They must stay until then.
  void write(std::string_view bytes, std::function<void(std::size_t)> done);
  void stop_sending();
  void close();

 private:
  std::unique_ptr<Parts> parts_;
};

struct TlsFiles {
  std::filesystem::path certificate, key;  ///< PEM
};

class Listener {
 public:
  /// Binds that one address. Throws if it or the files cannot be used.
  Listener(Loop& loop, const std::string& ip, int port, const std::optional<TlsFiles>& tls);
  ~Listener();

  [[nodiscard]] const std::string& url() const;

  // For its loop's thread only.
  /// Gives the next connection as a socket of `home`, or null on a failure. Nothing after close().
  void accept(Loop& home, std::function<void(std::unique_ptr<Socket>)> done);
  void close();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// Catches SIGTERM and SIGINT, from its construction until wait() has returned.
class StopSignal {
 public:
  StopSignal();
  ~StopSignal();

  /// Blocks until either signal arrives or raise() is called.
  void wait();
  /// From any thread.
  void raise();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace godwit::http
