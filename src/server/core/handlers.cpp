#include "server/core/handlers.hpp"

#include <spdlog/spdlog.h>

#include "base/system.hpp"
#include "server/core/streaming.hpp"

namespace godwit::server {
namespace {

void run_or_wait(const http::ExchangePtr& exchange, const http::Route::Handler& handler,
                 Services& services) try {
  handler(exchange);
} catch (const NotLoaded& absent) {
  const auto waits = std::make_shared<std::atomic<bool>>(true);
  exchange->on_hang_up([waits] { *waits = false; });
  const double seconds = services.settings.limits.request_seconds;
  exchange->after(
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds)),
      [exchange, waits, seconds] {
        if (waits->exchange(false)) exchange->refuse(out_of_time(seconds));
      });
  const auto wake = [exchange, handler, waits, &services](const std::shared_ptr<ServedModel>& model,
                                                          const std::exception_ptr& failure) {
    if (!waits->exchange(false)) return;
    exchange->offload([exchange, handler, &services, held = model, failure] {
      if (failure) std::rethrow_exception(failure);
      run_or_wait(exchange, handler, services);
    });
  };
  services.models.await(absent.id, {[waits] { return waits->load(); }, wake});
}

/// `use` gets the exchange, what `read` returned, and the context.
http::Route body_route(std::string path, Services& services, Task task, auto read, auto use) {
  const auto handle = [&services, task, read, use](const http::ExchangePtr& exchange) {
    const Document document(exchange->request().body, services.settings.limits.json_depth);
    const Field body = document.root();
    const CallContext context = services.context(exchange->request(), body["model"].string_or(""),
                                                 ModelRegistry::IfUnknown::Refuse, task);
    auto result = read(body, context);
    report_ignored(document.ignored(), *exchange);
    use(exchange, std::move(result), context);
  };
  return {"POST", std::move(path), waiting_for_model(handle, services), services.api_key_guard()};
}

}  // namespace

void report_ignored(const IgnoredFields& ignored, http::Exchange& exchange) {
  std::string names = ignored.header();
  if (names.empty()) return;
  exchange.add_header(IgnoredFields::kHeader, std::move(names));
  for (const std::string& notice : ignored.take_notices()) spdlog::warn("{}", notice);
}

http::Route::Handler waiting_for_model(http::Route::Handler handler, Services& services) {
  return [handler = std::move(handler), &services](const http::ExchangePtr& exchange) {
    run_or_wait(exchange, handler, services);
  };
}

http::Route call_route(std::string path, Call (*read)(const Field&, const CallContext&),
                       Services& services, Task task) {
  return body_route(std::move(path), services, task, read,
                    [&services](const auto& exchange, Call call, const CallContext& context) {
                      run_call(exchange, std::move(call), context, services.metrics);
                    });
}

http::Route query_route(std::string path, JsonText (*answer)(const Field&, const CallContext&),
                        Services& services) {
  return body_route(std::move(path), services, Task::Text, answer,
                    [](const auto& exchange, JsonText body, const CallContext&) {
                      exchange->respond({.body = std::move(body).text()});
                    });
}

http::Route plain_route(std::string method, std::string path,
                        JsonText (*answer)(const http::Request&, Services&), Services& services) {
  const auto respond = [answer, &services](const http::Request& request) {
    return http::Response{.body = answer(request, services).text()};
  };
  return {std::move(method), std::move(path), waiting_for_model(http::at_once(respond), services),
          services.api_key_guard()};
}

}  // namespace godwit::server
