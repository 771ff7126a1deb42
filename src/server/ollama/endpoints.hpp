#pragma once

#include "server/core/services.hpp"

namespace godwit::server::ollama {

Call read_chat(const Field& body, const CallContext& context);
Call read_generate(const Field& body, const CallContext& context);
Call read_embed(const Field& body, const CallContext& context);
/// The earlier route, for one text.
Call read_embeddings(const Field& body, const CallContext& context);

JsonText list_offered(const http::Request& request, Services& services);
JsonText list_loaded(const http::Request& request, Services& services);
JsonText show_model(const Field& body, const http::Request& request, Services& services);

}  // namespace godwit::server::ollama
