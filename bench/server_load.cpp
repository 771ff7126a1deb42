// Holds many streams open against a running server on this machine, from one thread.
//
//   bench_server_load PORT [STREAMS [TOKENS]]
//
// Each stream is a greedy completion of TOKENS tokens, with a short prompt of its own. It prints
// JSON, and fails if a stream was lost or /health did not answer.

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <deque>
#include <string>
#include <thread>
#include <vector>

#include <fmt/core.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/system.hpp"

namespace godwit {
namespace {

using namespace std::chrono_literals;

constexpr double kHealthInterval = 0.05;
constexpr int kSilenceMilliseconds = 120'000;  ///< After which the open streams count as lost.

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// One request on a connection of its own, which the server closes after the response.
class HttpRequest {
 public:
  HttpRequest(int port, const char* method_and_path, const std::string& body)
      : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(static_cast<std::uint16_t>(port)),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const std::string request = fmt::format(
        "{} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}",
        method_and_path, body.size(), body);
    if (connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        send(socket_, request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request))
      fail(ErrorCode::Network, "cannot call port {}: {}.", port, std::strerror(errno));
  }
  HttpRequest(const HttpRequest&) = delete;
  HttpRequest& operator=(const HttpRequest&) = delete;
  ~HttpRequest() { close(socket_); }

  [[nodiscard]] int descriptor() const { return socket_; }

  /// False once the server has closed.
  bool receive() {
    std::array<char, 64 << 10> bytes;
    const ssize_t count = recv(socket_, bytes.data(), bytes.size(), 0);
    if (count > 0) input.append(bytes.data(), count);
    return count > 0;
  }

  double started = now();
  std::string input;

 private:
  int socket_;
};

bool is_healthy(int port) {
  HttpRequest call(port, "GET /health", "");
  while (call.receive()) continue;
  return call.input.starts_with("HTTP/1.1 200");
}

struct Stream {
  Stream(int port, int index, int tokens)
      : call(port, "POST /v1/completions",
             fmt::format(R"({{"prompt":"{} is","max_tokens":{},"temperature":0,"ignore_eos":true,)"
                         R"("stream":true,"stream_options":{{"include_usage":true}}}})",
                         index, tokens)) {}

  /// Takes the whole lines. The server's chunks end between events, so their framing only adds
  /// lines.
  void take_events(double time) {
    constexpr std::string_view kCount = R"("completion_tokens":)";
    std::size_t start = 0;
    for (std::size_t end = 0; (end = call.input.find('\n', start)) != std::string::npos;
         start = end + 1) {
      const std::string_view line = std::string_view(call.input).substr(start, end - start);
      if (line.find(R"("finish_reason":null)") != std::string_view::npos) {
        arrivals.push_back(time);
      } else if (const std::size_t at = line.find(kCount); at != std::string_view::npos) {
        counted = std::stoi(std::string(line.substr(at + kCount.size())));
      }
      done |= line == "data: [DONE]";
    }
    call.input.erase(0, start);
  }

  HttpRequest call;
  std::vector<double> arrivals;  ///< Of the events with text. A part of a character has none.
  int counted = 0;               ///< By the server's usage.
  bool done = false;
};

void read_all(std::deque<Stream>& streams) {
  std::vector<pollfd> watched;
  watched.reserve(streams.size());
  for (const Stream& stream : streams) watched.push_back({stream.call.descriptor(), POLLIN, 0});
  for (std::size_t open = streams.size(); open > 0;) {
    if (poll(watched.data(), watched.size(), kSilenceMilliseconds) <= 0) return;
    for (std::size_t i = 0; i < watched.size(); ++i) {
      if (watched[i].revents == 0) continue;
      if (!streams[i].call.receive()) {
        watched[i].fd = -1;
        --open;
      }
      streams[i].take_events(now());
    }
  }
}

std::string describe_times(std::vector<double> seconds) {
  if (seconds.empty()) return "null";
  std::ranges::sort(seconds);
  const auto at = [&](double share) {
    return 1000 * seconds[std::lround(share * static_cast<double>(seconds.size() - 1))];
  };
  return fmt::format(R"({{"median": {:.2f}, "p99": {:.2f}, "most": {:.2f}}})", at(0.5), at(0.99),
                     at(1));
}

int run(int port, int count, int tokens) {
  raise_open_file_limit(count + 64);
  while (!is_healthy(port)) std::this_thread::sleep_for(100ms);

  std::vector<double> health_times;
  int health_failures = 0;
  std::jthread checker([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const double start = now();
      try {
        health_failures += is_healthy(port) ? 0 : 1;
      } catch (const Error&) {
        ++health_failures;
      }
      health_times.push_back(now() - start);
      std::this_thread::sleep_for(std::chrono::duration<double>(kHealthInterval));
    }
  });

  const double start = now();
  std::deque<Stream> streams;
  for (int i = 0; i < count; ++i) streams.emplace_back(port, i, tokens);
  read_all(streams);
  const double seconds = now() - start;
  checker.request_stop();
  checker.join();

  int lost = 0;
  std::int64_t delivered = 0;
  std::vector<double> first, between;
  for (const Stream& stream : streams) {
    if (!stream.done || stream.counted != tokens) {
      ++lost;
      continue;
    }
    delivered += tokens;
    for (std::size_t i = 0; i < stream.arrivals.size(); ++i) {
      const double before = i == 0 ? stream.call.started : stream.arrivals[i - 1];
      (i == 0 ? first : between).push_back(stream.arrivals[i] - before);
    }
  }
  fmt::print(R"({{
  "streams": {},
  "lost": {},
  "tokens": {},
  "events": {},
  "seconds": {:.3f},
  "tokens_per_second": {:.0f},
  "first_token_ms": {},
  "between_tokens_ms": {},
  "health_ms": {},
  "health_failures": {}
}}
)",
             count, lost, delivered, first.size() + between.size(), seconds,
             static_cast<double>(delivered) / seconds, describe_times(first),
             describe_times(between), describe_times(health_times), health_failures);
  return lost + health_failures > 0 ? 1 : 0;
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) {
  if (argc < 2 || argc > 4) {
    std::fputs("usage: bench_server_load PORT [STREAMS [TOKENS]]\n", stderr);
    return 2;
  }
  try {
    const auto number = [&](int index, int otherwise) {
      return index < argc ? std::stoi(argv[index]) : otherwise;
    };
    return godwit::run(number(1, 0), number(2, 256), number(3, 512));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench_server_load: %s\n", error.what());
    return 1;
  }
}
