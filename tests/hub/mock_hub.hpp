#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace godwit::test {

/// Hugging Face in miniature, on a loopback port. Every repository has the same files.
class MockHub {
 public:
  struct Request {
    std::string method;
    std::string target;  ///< With its escapes decoded.
    std::string range;
    std::string authorization;

    [[nodiscard]] bool is_download() const {
      return method == "GET" && target.find("/resolve/") != std::string::npos;
    }
  };

  struct Reply {
    int status = 200;
    std::string body;
    std::string headers;                  ///< Lines that each end in "\r\n".
    std::size_t cut = std::string::npos;  ///< Bytes of the body after which to hang up.
    bool silent = false;                  ///< Say nothing until the client hangs up.
  };

  /// Alters the right reply before it is sent.
  using Fault = std::function<void(const Request&, Reply&)>;

  MockHub();
  MockHub(const MockHub&) = delete;
  MockHub& operator=(const MockHub&) = delete;
  ~MockHub();

  [[nodiscard]] std::string url(const std::string& host = "127.0.0.1") const;

  /// Makes a new commit. Checkpoints are kept as large files, the rest as Git objects.
  void put(const std::string& name, const std::string& content);
  void set_fault(Fault fault);

  [[nodiscard]] std::string commit() const;
  [[nodiscard]] std::vector<Request> requests() const;
  /// The Range header of each request for a file.
  [[nodiscard]] std::vector<std::string> downloads() const;

 private:
  void serve(int connection);
  [[nodiscard]] Reply answer(const Request& request) const;

  int listener_;
  int port_ = 0;
  mutable std::recursive_mutex mutex_;
  std::map<std::string, std::string> files_;
  int commits_ = 0;
  Fault fault_;
  std::vector<Request> requests_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

/// The name of this content in the cache.
std::string blob_name(const std::string& name, const std::string& content);

}  // namespace godwit::test
