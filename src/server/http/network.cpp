#include "server/http/network.hpp"

#include <array>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/error.hpp"
#include "base/platform.hpp"
#include "base/quote.hpp"

namespace godwit::http {
namespace {

namespace asio = boost::asio;
using Failure = boost::system::error_code;
using Executor = asio::io_context::executor_type;
using Tcp = asio::ip::tcp;
using TcpSocket = asio::basic_stream_socket<Tcp, Executor>;

asio::ssl::context make_tls(const TlsFiles& files) {
  asio::ssl::context tls(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
  // Without this, OpenSSL would ask for an encrypted key's password at the terminal.
  tls.set_password_callback([](std::size_t, auto) { return std::string(); });
  const auto check = [](const Failure& failure, const char* what,
                        const std::filesystem::path& file) {
    if (!failure) return;
    fail(ErrorCode::InvalidArgument,
         "cannot use {} as the TLS {}: {}. Give a certificate and its unencrypted key, as PEM.",
         file.string(), what, std::filesystem::exists(file) ? failure.message() : "no such file");
  };
  Failure failure;
  check(tls.use_certificate_chain_file(files.certificate.string(), failure), "certificate",
        files.certificate);
  check(tls.use_private_key_file(files.key.string(), asio::ssl::context::pem, failure), "key",
        files.key);
  // Loading finds a mismatch only between keys of one kind.
  if (SSL_CTX_check_private_key(tls.native_handle()) != 1)
    check(asio::error::invalid_argument, "key", files.key);
  return tls;
}

}  // namespace

struct Loop::Parts {
  asio::io_context context{1};
  asio::executor_work_guard<Executor> work{context.get_executor()};
  std::mutex mutex;
  bool finished = false;
  std::thread thread{[this] { context.run(); }};
};

Loop::Loop() : parts_(std::make_unique<Parts>()) {}

Loop::~Loop() {  // NOLINT(bugprone-exception-escape): its thread must not outlive it.
  if (parts_->thread.joinable()) finish([] {});
}

void Loop::post(Task task) {
  const std::lock_guard lock(parts_->mutex);
  if (!parts_->finished) asio::post(parts_->context, std::move(task));
}

bool Loop::is_this_thread() const {
  return parts_->context.get_executor().running_in_this_thread();
}

void Loop::finish(Task last) {
  {
    const std::lock_guard lock(parts_->mutex);
    parts_->finished = true;
    asio::post(parts_->context, std::move(last));
  }
  parts_->work.reset();
  parts_->thread.join();
}

struct Timer::Parts {
  asio::steady_timer timer;
  Task task;
  int serial = 0;  ///< Asio cannot cancel a wait that has expired and not yet been reported.
};

Timer::Timer(Loop& loop) : parts_(new Parts{asio::steady_timer(loop.parts().context)}) {}

Timer::~Timer() = default;

void Timer::start(std::chrono::milliseconds delay, Task task) {
  parts_->task = std::move(task);
  parts_->timer.expires_after(delay);
  parts_->timer.async_wait([weak = std::weak_ptr(parts_), serial = ++parts_->serial](Failure) {
    const std::shared_ptr<Parts> parts = weak.lock();
    if (parts && parts->serial == serial) std::exchange(parts->task, nullptr)();
  });
}

void Timer::cancel() {
  ++parts_->serial;
  parts_->timer.cancel();
  parts_->task = nullptr;
}

struct Socket::Parts {
  explicit Parts(TcpSocket accepted) : tcp(std::move(accepted)) {}

  TcpSocket tcp;
  std::optional<asio::ssl::stream<TcpSocket&>> tls;
  bool greeted = false;
  std::array<char, 16 << 10> input;
};

Socket::Socket(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Socket::~Socket() = default;

bool Socket::is_from_loopback() const {
  Failure failure;
  const asio::ip::address peer = parts_->tcp.remote_endpoint(failure).address();
  return !failure && peer.is_loopback();
}

void Socket::read(std::function<void(std::string_view)> done) {
  Parts& parts = *parts_;
  if (parts.tls && !std::exchange(parts.greeted, true)) {
    parts.tls->async_handshake(asio::ssl::stream_base::server,
                               [this, done = std::move(done)](const Failure& failure) {
                                 failure ? done({}) : read(done);
                               });
    return;
  }
  auto report = [&parts, done = std::move(done)](const Failure&, std::size_t count) {
    done({parts.input.data(), count});
  };
  if (parts.tls) {
    parts.tls->async_read_some(asio::buffer(parts.input), std::move(report));
  } else {
    parts.tcp.async_read_some(asio::buffer(parts.input), std::move(report));
  }
}

void Socket::write(std::string_view bytes, std::function<void(std::size_t)> done) {
  const asio::const_buffer buffer(bytes.data(), bytes.size());
  auto report = [done = std::move(done)](const Failure&, std::size_t count) { done(count); };
  if (parts_->tls) {
    parts_->tls->async_write_some(buffer, std::move(report));
  } else {
    parts_->tcp.async_write_some(buffer, std::move(report));
  }
}

void Socket::stop_sending() {
  Failure ignored;
  std::ignore = parts_->tcp.shutdown(Tcp::socket::shutdown_send, ignored);
}

void Socket::close() {
  Failure ignored;
  std::ignore = parts_->tcp.close(ignored);
}

struct Listener::Parts {
  asio::basic_socket_acceptor<Tcp, Executor> acceptor;
  std::optional<asio::ssl::context> tls;
  std::string url;
};

Listener::Listener(Loop& loop, const std::string& ip, int port, const std::optional<TlsFiles>& tls)
    : parts_(new Parts{decltype(Parts::acceptor)(loop.parts().context.get_executor())}) {
  if (tls) parts_->tls = make_tls(*tls);
  Failure failure;
  const asio::ip::address address = asio::ip::make_address(ip, failure);
  if (failure) {
    fail(ErrorCode::InvalidArgument,
         "expected an IP address to listen on, such as 127.0.0.1 or ::1, but got {}.", quote(ip));
  }
  auto& acceptor = parts_->acceptor;
  try {
    const Tcp::endpoint endpoint(address, static_cast<asio::ip::port_type>(port));
    acceptor.open(endpoint.protocol());
    acceptor.set_option(Tcp::acceptor::reuse_address(needs_reuse_address()));
    if (address.is_v6()) acceptor.set_option(asio::ip::v6_only(true));
    acceptor.bind(endpoint);
    acceptor.listen();
  } catch (const boost::system::system_error& error) {
    fail(ErrorCode::Io, "cannot listen on port {} of {}: {}. Choose another with --port or --ip.",
         port, ip, error.code().message());
  }
  const std::string host = address.is_v6() ? '[' + address.to_string() + ']' : address.to_string();
  parts_->url =
      fmt::format("{}://{}:{}", tls ? "https" : "http", host, acceptor.local_endpoint().port());
}

Listener::~Listener() = default;

const std::string& Listener::url() const { return parts_->url; }

void Listener::accept(Loop& home, std::function<void(std::unique_ptr<Socket>)> done) {
  auto report = [this, done = std::move(done)](Failure failure, TcpSocket tcp) {
    if (!parts_->acceptor.is_open()) return;
    if (failure) return done(nullptr);
    std::ignore = tcp.set_option(Tcp::no_delay(true), failure);
    auto socket = std::make_unique<Socket::Parts>(std::move(tcp));
    if (parts_->tls) socket->tls.emplace(socket->tcp, *parts_->tls);
    done(std::make_unique<Socket>(std::move(socket)));
  };
  parts_->acceptor.async_accept(home.parts().context.get_executor(), std::move(report));
}

void Listener::close() {
  Failure ignored;
  std::ignore = parts_->acceptor.close(ignored);
}

struct StopSignal::Parts {
  asio::io_context context{1};
  asio::signal_set signals{context, SIGINT, SIGTERM};
};

StopSignal::StopSignal() : parts_(std::make_unique<Parts>()) {}

StopSignal::~StopSignal() = default;

void StopSignal::wait() {
  parts_->signals.async_wait([](const Failure&, int) {});
  parts_->context.run();
  parts_->signals.clear();
}

void StopSignal::raise() { parts_->context.stop(); }

}  // namespace godwit::http
