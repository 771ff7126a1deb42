#pragma once

#include "server/core/openapi.hpp"

// The bodies of OpenAI's routes. They leave out the other names that a field has at other servers.

namespace godwit::server::openai {

const schema::Schema& chat_schema();
const schema::Schema& completion_schema();
const schema::Schema& response_schema();
const schema::Schema& embedding_schema();
const schema::Schema& rerank_schema();
const schema::Schema& state_schema();
const schema::Schema& tokenize_schema();
const schema::Schema& detokenize_schema();

schema::Api describe_api();
schema::Api describe_state_api();

}  // namespace godwit::server::openai
