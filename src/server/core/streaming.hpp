#pragma once

#include "server/core/call.hpp"
#include "server/core/metrics.hpp"
#include "server/http/exchange.hpp"

namespace godwit::server {

/// Submits a call's requests and returns; their events then go to the response, whole or streamed.
/// The call holds its model until it ends, is cancelled if the client hangs up, and is counted in
/// the metrics.
///
/// It tokenises, so it must run on a worker. It throws if a request is invalid, exceeds a limit or
/// finds the queue full. A later failure is an error response, or an error event in a stream that
/// has begun.
void run_call(const http::ExchangePtr& exchange, Call call, const CallContext& context,
              Metrics& metrics);

http::Refusal out_of_time(double seconds);

/// Appends a server-sent event, whose data is one line.
void append_event(std::string_view data, std::string& out);

}  // namespace godwit::server
