#pragma once

#include <memory>

#include "server/http/connection.hpp"
#include "server/http/exchange.hpp"

namespace godwit::http {

/// Carries calls from any thread to the connection's, for as long as it serves this turn.
ExchangePtr make_exchange(std::shared_ptr<Loop> loop, std::weak_ptr<Connection> connection,
                          std::shared_ptr<Turn> turn);

}  // namespace godwit::http
