#pragma once

#include "server/core/openapi.hpp"

// The bodies of OpenAI's routes. A request field that is not in its schema is refused.

namespace godwit::server::openai {

const schema::Schema& chat_schema();
const schema::Schema& completion_schema();
const schema::Schema& response_schema();
const schema::Schema& embedding_schema();
const schema::Schema& tokenize_schema();
const schema::Schema& detokenize_schema();

schema::Api describe_api();

}  // namespace godwit::server::openai
