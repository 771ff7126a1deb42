#pragma once

#include <string>

#include "server/core/call.hpp"

namespace godwit::server::openai {

Call read_chat(const Field& body, const CallContext& context);
Call read_completion(const Field& body, const CallContext& context);
Call read_embedding(const Field& body, const CallContext& context);
Call read_rerank(const Field& body, const CallContext& context);
Call read_response(const Field& body, const CallContext& context);

inline constexpr Endpoint kEndpoints[] = {
    {"/v1/chat/completions", read_chat},
    {"/v1/completions", read_completion},
    {"/v1/embeddings", read_embedding, Task::Embedding},
    {"/v1/rerank", read_rerank, Task::Reranking},
    {"/v1/responses", read_response},
};

/// The body of an error response.
std::string explain(const http::Refusal& refusal);

inline constexpr Dialect kDialect{kEndpoints, explain};

}  // namespace godwit::server::openai
