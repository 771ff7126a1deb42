#include <condition_variable>
#include <deque>
#include <future>
#include <numeric>
#include <set>

#include <nlohmann/json.hpp>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "fuzz/targets.hpp"
#include "fuzz/tiny_model.hpp"
#include "server/ai00/routes.hpp"
#include "server/anthropic/routes.hpp"
#include "server/batch/lines.hpp"
#include "server/batch/runner.hpp"
#include "server/ollama/routes.hpp"
#include "server/openai/endpoints.hpp"
#include "server/openai/routes.hpp"
#include "support/sources.hpp"

namespace godwit::fuzz {
namespace {
using namespace server;

void expect_json(std::string_view text) {
  expect_that(nlohmann::json::accept(text), fmt::format("an answer is not JSON: {}", text));
}

/// Stands in for a connection, and runs its tasks on the caller's thread.
class LocalExchange final : public http::Exchange {
 public:
  LocalExchange(const http::Router& router, http::Request request)
      : router_(router), request_(std::move(request)) {}

  /// Runs tasks until the response is complete, and drops the rest, which own this.
  http::Response wait() {
    while (!over_) {
      std::unique_lock lock(mutex_);
      posted_.wait(lock, [&] { return !tasks_.empty(); });
      const Task task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      try {
        task();
      } catch (const std::exception& error) {
        refuse(error);
      }
    }
    std::deque<Task> dropped;
    hang_up_ = nullptr;
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    tasks_.swap(dropped);
    return response_;
  }

  [[nodiscard]] const http::Request& request() const override { return request_; }

  void release_body() override {}
  void add_header(std::string /*name*/, std::string value) override {
    expect_that(std::ranges::none_of(value, is_control), "a header has a control character");
  }
  void respond(http::Response response) override {
    response_ = std::move(response);
    over_ = true;
  }
  void refuse(const std::exception& error) override {
    respond(router_.refuse(request_, http::Refusal::of(error)));
  }
  void write(std::string bytes, Task sent) override {
    response_.body += bytes;
    post(std::move(sent));
  }
  void end(std::string bytes) override { respond({200, response_.body + bytes, kStream}); }

  void post(Task task) override {
    const std::scoped_lock lock(mutex_);
    if (!closed_) tasks_.push_back(std::move(task));
    posted_.notify_one();
  }
  /// The only timer is the limit on a request's time, for which the fuzzer has its own.
  void after(std::chrono::milliseconds /*delay*/, Task /*task*/) override {}
  void offload(Task task) override { post(std::move(task)); }
  void on_hang_up(Task task) override { hang_up_ = std::move(task); }
  void on_cut_off(std::function<void(const http::Refusal&)> /*task*/) override {}
  void report(http::Figures /*figures*/) override {}
  [[nodiscard]] bool draining() const override { return false; }

  static constexpr const char* kStream = "text/event-stream";

 private:
  const http::Router& router_;
  http::Request request_;
  http::Response response_;
  Task hang_up_;
  bool over_ = false;

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Task> tasks_;
  bool closed_ = false;
};

/// The server's routes without its sockets. The limits are low, so that the model takes little of
/// the time. No caller is an administrator, so no request can name a file.
struct Service {
  Service() {
    anthropic::add_routes(router, services);
    openai::add_routes(router, services);
    ollama::add_routes(router, services);
    ai00::add_routes(router, services);
    std::promise<bool> loaded;
    services.models.load(services.settings.model,
                         [&](const std::exception_ptr& error) { loaded.set_value(!error); });
    expect_that(loaded.get_future().get(), "the model did not load");
    for (const std::string& digits : {std::string("1"), std::string(32, '0')})
      services.responses.add("", "resp_" + digits,
                             {"{}", {{{Role::User, "a"}, {Role::Assistant, "b"}}}});
  }

  Services services{
      {.model = {.engine = {.max_batch = 4, .host_cache_bytes = 64 << 10},
                 .make = [](const std::string&) { return tiny_model(); }},
       .limits = {.answers = 4, .inputs = 8, .max_tokens = 6, .prompt_tokens = 1024, .states = 2}}};
  http::Router router;
};

void call_route(Service& service, const std::string& path, std::string_view body) {
  static const std::set<std::string> paths{"/v1/chat/completions",
                                           "/v1/completions",
                                           "/v1/embeddings",
                                           "/v1/responses",
                                           "/v1/messages",
                                           "/v1/messages/count_tokens",
                                           "/api/chat",
                                           "/api/generate",
                                           "/api/embed",
                                           "/api/embeddings",
                                           "/api/show",
                                           "/tokenize",
                                           "/detokenize",
                                           "/api/oai/chooses",
                                           "/api/oai/completions",
                                           "/api/oai/chat/completions",
                                           "/api/oai/states",
                                           "/api/oai/embeds",
                                           "/api/oai/embeddings"};
  if (!paths.contains(path)) fail(ErrorCode::NotFound, "{} is no route of a model", quote(path));
  const auto exchange = std::make_shared<LocalExchange>(
      service.router, http::Request{.method = "POST",
                                    .path = path,
                                    .headers = {{"content-type", "application/json"}},
                                    .body = std::string(body)});
  exchange->post([&] { service.router.match(exchange->request())->handler(exchange); });
  const http::Response response = exchange->wait();

  expect_that(response.status < 500, response.body);
  if (response.content_type != LocalExchange::kStream) {
    expect_json(response.body);
  } else {
    batch::visit_lines(*test::source_of(response.body), [](const batch::Line& line) {
      if (line.text.starts_with("event:") || line.text.ends_with("[DONE]")) return;
      expect_json(
          line.text.substr(line.text.starts_with('{') ? 0 : std::string_view("data:").size()));
    });
  }
  if (response.status != 200) fail(ErrorCode::InvalidArgument, "{}", response.body);
}

void run_batch(Service& service, std::string_view lines) {
  const CallContext context{service.services.settings, service.services.models.find().served};
  const batch::Input input(test::source_of(lines), openai::kDialect, context.limits().json_depth);
  std::vector<std::size_t> entries(input.size());
  std::iota(entries.begin(), entries.end(), 0);
  std::size_t finished = 0;
  std::string failure;
  batch::run(context, "setup", input, entries, [&](const batch::Finished& line) {
    ++finished;
    expect_json(line.record);
    expect_that(line.record.find(R"("code":"server_error")") == std::string::npos, line.record);
    if (line.failure) failure = line.record;
  });
  expect_that(finished == entries.size(), "a line was lost or answered twice");
  if (!failure.empty()) fail(ErrorCode::InvalidArgument, "{}", failure);
}

}  // namespace

void fuzz_request(std::string_view input) {
  static Service service;
  if (!input.starts_with('/')) return run_batch(service, input);
  const std::string path(input.substr(0, input.find(' ')));
  call_route(service, path, input.substr(path.size()));
}

Inputs request_seeds() {
  Inputs seeds = seed_lines("request");
  std::string lines;
  for (const std::string& seed : seeds) {
    if (!seed.starts_with('/')) lines.append(seed).append("\r\n");
  }
  seeds.push_back(lines);
  return seeds;
}

}  // namespace godwit::fuzz
