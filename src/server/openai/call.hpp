#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "godwit/model.hpp"
#include "godwit/request.hpp"
#include "server/json.hpp"
#include "server/limits.hpp"
#include "server/pump.hpp"

// OpenAI's API as a translation: a body to requests, and their results to a body. It needs no
// server. Each reader throws an http::Refusal that names the field at fault.

namespace godwit::server::openai {

class ResponseStore;

struct Context {
  Model model;
  Limits limits;
  /// What a body's `model` may be, besides the model's own name. "*" stands for anything.
  std::vector<std::string> aliases;
  ResponseStore* responses = nullptr;  ///< Null stores none.
  /// Differs between loaded models, and so tells whether a stored state is this one's.
  std::shared_ptr<const void> identity;
};

/// It refers to neither the body nor the context, but for the store.
struct Call {
  std::vector<Request> requests;
  /// Gives the body from the requests' results, in their order, if all succeeded.
  std::function<std::string(std::vector<Completed>)> render;
  /// Set in place of `render` if the body asks for a stream.
  std::unique_ptr<StreamWriter> writer;
};

Call read_chat(const Field& body, const Context& context);
Call read_completion(const Field& body, const Context& context);
Call read_embedding(const Field& body, const Context& context);
Call read_response(const Field& body, const Context& context);

struct Endpoint {
  const char* path;
  Call (*read)(const Field& body, const Context& context);
};

inline constexpr Endpoint kEndpoints[] = {
    {"/v1/chat/completions", read_chat},
    {"/v1/completions", read_completion},
    {"/v1/embeddings", read_embedding},
    {"/v1/responses", read_response},
};

/// The body in OpenAI's shape.
std::string explain(const http::Refusal& refusal);

}  // namespace godwit::server::openai
