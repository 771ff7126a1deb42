#pragma once

#include "server/config.hpp"
#include "server/http/router.hpp"
#include "server/model_host.hpp"
#include "server/openai/response_store.hpp"
#include "server/pump.hpp"

namespace godwit::server::openai {

/// What the routes use. All of it must outlive them.
struct Services {
  const Settings& settings;
  ModelHost& host;
  const Pump& pump;
  ResponseStore& responses;
};

/// Adds /v1 and the tokenizer's routes.
void add_routes(http::Router& router, const Services& services, const http::Route::Guard& guard);

}  // namespace godwit::server::openai
