#pragma once

#include "server/http/router.hpp"

namespace godwit::server {

/// Serves the built-in page, web/page, at /, and its other files under /ui.
void add_page(http::Router& router);

}  // namespace godwit::server
