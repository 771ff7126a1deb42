/* Godwit's C interface. docs/library.md has an example.
 *
 * A function that can fail returns a status, and then leaves its outputs as they were, unless it
 * says otherwise. Each *_free takes NULL too. Handles may be freed in any order. Text is UTF-8, and
 * no pointer that a call is given need outlast it. Later versions add fields only at the ends of
 * structs, so start each struct from its *_INIT. */
#pragma once

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C. */

#include <stddef.h>
#include <stdint.h>

#include "godwit/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* error.hpp describes those that C++ has too. */
typedef enum godwit_status {
  GODWIT_OK = 0,
  GODWIT_ERROR_INVALID_ARGUMENT = 1,
  GODWIT_ERROR_NOT_FOUND = 2,
  GODWIT_ERROR_BAD_FORMAT = 3,
  GODWIT_ERROR_UNSUPPORTED = 4,
  GODWIT_ERROR_OUT_OF_MEMORY = 5,
  GODWIT_ERROR_IO = 6,
  GODWIT_ERROR_NETWORK = 7,
  GODWIT_ERROR_DEVICE = 8,
  GODWIT_ERROR_NUMERIC = 9,
  GODWIT_ERROR_BUSY = 10,
  GODWIT_ERROR_INTERNAL = 11,
  GODWIT_ERROR_TOO_SMALL = 12 /* A buffer is too small. The needed size has been stored. */
} godwit_status;

/* The cause of this thread's last failure, and a remedy. It lasts until the thread's next one. */
GODWIT_API const char* godwit_last_error(void);
GODWIT_API const char* godwit_version(void);

/* ---- Models. Threads may share one. ---- */

typedef struct godwit_model godwit_model;

#define GODWIT_ALL_LAYERS INT32_MAX

/* docs/cli.md describes the flag of each. A NULL string takes the default. */
typedef struct godwit_model_options {
  size_t size;
  const char* device;
  int32_t threads;
  int32_t gpu_layers;
  int32_t precision_bits;       /* 16 or 32 */
  int32_t state_precision_bits; /* 16 for fp16, 32, or 0 for the device's default */
  int32_t int8_layers;
  int32_t nf4_layers;
  int32_t sf4_layers;
  float lora_alpha; /* 0 takes the alpha that the adapter was trained with. */
  const char* lora;
  const char* state;
  const char* tokenizer;
  const char* chat_template;
  int32_t int6_layers;
} godwit_model_options;

#define GODWIT_MODEL_OPTIONS_INIT \
  {sizeof(godwit_model_options),  \
   NULL,                          \
   0,                             \
   GODWIT_ALL_LAYERS,             \
   16,                            \
   0,                             \
   0,                             \
   0,                             \
   0,                             \
   0,                             \
   NULL,                          \
   NULL,                          \
   NULL,                          \
   NULL,                          \
   0}

typedef struct godwit_model_info {
  const char* name;
  const char* device;
  int32_t version; /* Of RWKV. */
  int32_t vocabulary;
  int32_t layers;
  int32_t width;
} godwit_model_info;

/* `name` is a file, a folder, a short name, hf:OWNER/REPO[/FILE] or "demo". `options` may be NULL.
 */
GODWIT_API godwit_status godwit_model_load(const char* name, const godwit_model_options* options,
                                           godwit_model** model);
GODWIT_API void godwit_model_free(godwit_model* model);
/* The string is valid as long as the handle. */
GODWIT_API const godwit_model_info* godwit_model_get_info(const godwit_model* model);

/* These store the size of the whole result. To learn only that, give a capacity of 0. */
GODWIT_API godwit_status godwit_tokenize(const godwit_model* model, const char* text, size_t length,
                                         int32_t* tokens, size_t capacity, size_t* count);
/* It adds no NUL, and the bytes may end inside a character. */
GODWIT_API godwit_status godwit_detokenize(const godwit_model* model, const int32_t* tokens,
                                           size_t count, char* text, size_t capacity,
                                           size_t* length);

/* ---- States: all that a model remembers of a sequence. They never change. ---- */

typedef struct godwit_state godwit_state;

GODWIT_API godwit_status godwit_state_load(const godwit_model* model, const char* path,
                                           godwit_state** state);
GODWIT_API godwit_status godwit_state_save(const godwit_model* model, const godwit_state* state,
                                           const char* path);
GODWIT_API godwit_status godwit_state_from_values(const godwit_model* model, const float* values,
                                                  size_t count, godwit_state** state);
/* The values are valid as long as the handle. */
GODWIT_API godwit_status godwit_state_get_values(const godwit_state* state, const float** values,
                                                 size_t* count);
GODWIT_API void godwit_state_free(godwit_state* state);

/* ---- Sessions: one sequence, step by step. For one thread at a time. ---- */

typedef struct godwit_session godwit_session;

GODWIT_API godwit_status godwit_session_new(const godwit_model* model, godwit_session** session);
GODWIT_API void godwit_session_free(godwit_session* session);
/* Processes the tokens, and stores the next logits unless `logits` is NULL. `capacity` must then
 * be the vocabulary's size or more. */
GODWIT_API godwit_status godwit_session_step(godwit_session* session, const int32_t* tokens,
                                             size_t count, float* logits, size_t capacity);
GODWIT_API godwit_status godwit_session_get_state(godwit_session* session, godwit_state** state);
/* NULL stands for the model's initial state. */
GODWIT_API godwit_status godwit_session_set_state(godwit_session* session,
                                                  const godwit_state* state);

/* ---- Engines: many requests at once, batched. Threads may share one. ---- */

typedef struct godwit_engine godwit_engine;
typedef struct godwit_stream godwit_stream;

typedef struct godwit_engine_options {
  size_t size;
  const char* shared_cache; /* A folder or a redis:// address. */
  int32_t max_batch;        /* 0 picks a number for the device. */
  int32_t max_queue;
  /* Called on an engine thread when the shared cache fails. */
  void (*notify)(void* context, const char* message);
  void* notify_context;
} godwit_engine_options;

#define GODWIT_ENGINE_OPTIONS_INIT {sizeof(godwit_engine_options), NULL, 0, 4096, NULL, NULL}

typedef struct godwit_message {
  const char* role; /* "system", "user", "assistant" or "tool" */
  const char* content;
} godwit_message;

/* request.hpp and sampling.hpp describe the fields. */
typedef struct godwit_request {
  size_t size;
  /* Set exactly one of these three. */
  const char* prompt;
  const int32_t* tokens;
  size_t token_count;
  const godwit_message* messages;
  size_t message_count;

  const godwit_state* state;
  const char* const* stop;
  size_t stop_count;
  /* Set at most one of these three. */
  const char* json_schema;
  const char* regex;
  const char* kbnf;

  int64_t seed; /* A negative seed is random. */
  int32_t max_tokens;
  int32_t top_k;
  float temperature;
  float top_p;
  float min_p;
  float presence_penalty;
  float frequency_penalty;
  int32_t reasoning; /* This and the next two are 0 or 1. */
  int32_t ignore_end_of_text;
  int32_t keep_state;
} godwit_request;

#define GODWIT_REQUEST_INIT \
  {sizeof(godwit_request),  \
   NULL,                    \
   NULL,                    \
   0,                       \
   NULL,                    \
   0,                       \
   NULL,                    \
   NULL,                    \
   0,                       \
   NULL,                    \
   NULL,                    \
   NULL,                    \
   -1,                      \
   256,                     \
   0,                       \
   1,                       \
   1,                       \
   0,                       \
   0,                       \
   0,                       \
   0,                       \
   0,                       \
   0}

typedef enum godwit_finish {
  GODWIT_RUNNING = 0,
  GODWIT_FINISH_STOP = 1,
  GODWIT_FINISH_LENGTH = 2,
  GODWIT_FINISH_CANCELLED = 3
} godwit_finish;

/* A piece of the answer while `finish` is GODWIT_RUNNING, and otherwise its end. */
typedef struct godwit_event {
  godwit_finish finish;
  int32_t token; /* -1 for none. */
  /* Whole characters and a NUL. They are empty while bytes are held back. */
  const char* text;
  size_t text_length;
  const char* reasoning;
  size_t reasoning_length;
  /* These are set at the end. */
  int64_t prompt_tokens;
  int64_t cached_tokens;
  int64_t generated_tokens;
} godwit_event;

/* `options` may be NULL. */
GODWIT_API godwit_status godwit_engine_new(const godwit_model* model,
                                           const godwit_engine_options* options,
                                           godwit_engine** engine);
/* Cancels what still runs. Its streams stay readable. */
GODWIT_API void godwit_engine_free(godwit_engine* engine);
GODWIT_API godwit_status godwit_generate(godwit_engine* engine, const godwit_request* request,
                                         godwit_stream** stream);

/* Waits for an event, which lasts until the stream's next one. Once the request has ended or
 * failed, every call says so again. For one thread at a time. */
GODWIT_API godwit_status godwit_stream_next(godwit_stream* stream, const godwit_event** event);
/* From any thread. Work stops within a step. */
GODWIT_API void godwit_stream_cancel(godwit_stream* stream);
/* The final state of a request with keep_state that has ended. */
GODWIT_API godwit_status godwit_stream_get_state(const godwit_stream* stream, godwit_state** state);
/* Also cancels the request. */
GODWIT_API void godwit_stream_free(godwit_stream* stream);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-use-using, readability-identifier-naming) */
