#include "hub/mock_hub.hpp"

#include <array>
#include <sstream>

#ifdef _WIN32
#include <ws2tcpip.h>
#else
#include <netinet/in.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>
#endif

#include "base/error.hpp"
#include "hub/checksum.hpp"
#include "hub/layout.hpp"

namespace godwit::test {
namespace {

#ifdef _WIN32
constexpr int kSendFlags = 0;

int open_socket() {
  WSADATA unused;
  ::WSAStartup(MAKEWORD(2, 2), &unused);
  return static_cast<int>(::socket(AF_INET, SOCK_STREAM, 0));
}

void close_socket(int socket) { ::closesocket(socket); }
#else
constexpr int kSendFlags = MSG_NOSIGNAL;

int open_socket() { return ::socket(AF_INET, SOCK_STREAM, 0); }

void close_socket(int socket) { ::close(socket); }
#endif

bool has_caller(int listener) {
  fd_set waiting;
  FD_ZERO(&waiting);
  FD_SET(static_cast<unsigned>(listener), &waiting);
  timeval patience{.tv_usec = 10'000};
  return ::select(listener + 1, &waiting, nullptr, nullptr, &patience) > 0;
}

/// Appends what comes next. False once the peer has hung up.
bool receive(int connection, std::string& text) {
  std::array<char, 4096> block{};
  const ssize_t count = ::recv(connection, block.data(), block.size(), 0);
  if (count > 0) text.append(block.data(), static_cast<std::size_t>(count));
  return count > 0;
}

std::string header(const std::string& head, const std::string& name) {
  const std::size_t line = head.find(fmt::format("\r\n{}: ", name));
  if (line == std::string::npos) return "";
  const std::size_t start = line + name.size() + 4;
  return head.substr(start, head.find('\r', start) - start);
}

MockHub::Request parse_request(const std::string& head) {
  MockHub::Request request{.range = header(head, "Range"),
                           .authorization = header(head, "Authorization")};
  std::string escaped;
  std::istringstream(head) >> request.method >> escaped;
  for (std::size_t i = 0; i < escaped.size(); ++i) {
    char c = escaped[i];
    if (c == '%') {
      c = static_cast<char>(std::stoi(escaped.substr(i + 1, 2), nullptr, 16));
      i += 2;
    }
    request.target += c;
  }
  return request;
}

}  // namespace

std::string blob_name(const std::string& name, const std::string& content) {
  Checksum sum = is_checkpoint(name) ? Checksum::sha256() : Checksum::git_object(content.size());
  sum.add(content);
  return sum.finish();
}

MockHub::MockHub() : listener_(open_socket()) {
  sockaddr_in address{.sin_family = AF_INET};
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(listener_, generic, size) != 0 || ::listen(listener_, 16) != 0 ||
      ::getsockname(listener_, generic, &size) != 0) {
    fail(ErrorCode::Io, "the mock hub cannot listen on the loopback interface");
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::thread([this] {
    std::vector<std::jthread> connections;
    while (!stopping_) {
      if (!has_caller(listener_)) continue;
      connections.emplace_back([this, connection = ::accept(listener_, nullptr, nullptr)] {
        serve(connection);
        close_socket(connection);
      });
    }
  });
}

MockHub::~MockHub() {
  stopping_ = true;
  thread_.join();
  close_socket(listener_);
}

std::string MockHub::url(const std::string& host) const {
  return fmt::format("http://{}:{}", host, port_);
}

void MockHub::put(const std::string& name, const std::string& content) {
  const std::scoped_lock lock(mutex_);
  files_[name] = content;
  ++commits_;
}

void MockHub::set_fault(Fault fault) {
  const std::scoped_lock lock(mutex_);
  fault_ = std::move(fault);
}

std::string MockHub::commit() const {
  const std::scoped_lock lock(mutex_);
  return fmt::format("{:040x}", commits_);
}

std::vector<MockHub::Request> MockHub::requests() const {
  const std::scoped_lock lock(mutex_);
  return requests_;
}

std::vector<std::string> MockHub::downloads() const {
  std::vector<std::string> ranges;
  for (const Request& request : requests()) {
    if (request.is_download()) ranges.push_back(request.range);
  }
  return ranges;
}

void MockHub::serve(int connection) {
  std::string head;
  while (head.find("\r\n\r\n") == std::string::npos) {
    if (!receive(connection, head)) return;
  }
  const Request request = parse_request(head);
  Reply reply;
  {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
    reply = answer(request);
    if (fault_) fault_(request, reply);
  }
  if (reply.silent) {
    receive(connection, head);
    return;
  }
  const std::string text =
      fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}",
                  reply.status, reply.body.size(), reply.headers,
                  request.method == "HEAD" ? "" : reply.body.substr(0, reply.cut));
  ::send(connection, text.data(), text.size(), kSendFlags);
}

MockHub::Reply MockHub::answer(const Request& request) const {
  if (request.target.ends_with("/revision/main")) {
    std::string entries;
    for (const auto& [name, content] : files_) {
      if (!entries.empty()) entries += ',';
      entries += fmt::format(R"({{"rfilename":"{}"}})", name);
    }
    return {.body = fmt::format(R"({{"sha":"{}","siblings":[{}]}})", commit(), entries)};
  }
  for (const auto& [name, content] : files_) {
    if (!request.target.ends_with(fmt::format("/resolve/{}/{}", commit(), name)) &&
        !request.target.ends_with("/resolve/main/" + name)) {
      continue;
    }
    const std::string headers =
        fmt::format("X-Repo-Commit: {}\r\nETag: \"{}\"\r\n", commit(), blob_name(name, content));
    if (request.range.empty()) return {200, content, headers};
    const std::size_t start = std::stoul(request.range.substr(request.range.find('=') + 1));
    return {206, content.substr(start),
            fmt::format("{}Content-Range: bytes {}-{}/{}\r\n", headers, start, content.size() - 1,
                        content.size())};
  }
  return {404, "Entry not found"};
}

}  // namespace godwit::test
