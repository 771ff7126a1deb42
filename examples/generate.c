/* Streams an answer through the C interface.
 *
 *   cc generate.c $(pkg-config --cflags --libs godwit) && ./a.out [MODEL [PROMPT]] */

#include <godwit/godwit.h>
#include <stdio.h>

int main(int argc, char** argv) {
  godwit_model* model = NULL;
  godwit_engine* engine = NULL;
  godwit_stream* stream = NULL;
  const godwit_event* event = NULL;

  godwit_request request = GODWIT_REQUEST_INIT;
  request.prompt = argc > 2 ? argv[2] : "A computer is";
  request.temperature = 0;
  request.max_tokens = 60;

  godwit_status status = godwit_model_load(argc > 1 ? argv[1] : "demo", NULL, &model);
  if (status == GODWIT_OK) status = godwit_engine_new(model, NULL, &engine);
  if (status == GODWIT_OK) status = godwit_generate(engine, &request, &stream);
  while (status == GODWIT_OK) {
    status = godwit_stream_next(stream, &event);
    if (status != GODWIT_OK || event->finish != GODWIT_RUNNING) break;
    fputs(event->text, stdout);
    fflush(stdout);
  }
  puts("");
  if (status != GODWIT_OK) fprintf(stderr, "%s\n", godwit_last_error());

  godwit_stream_free(stream);
  godwit_engine_free(engine);
  godwit_model_free(model);
  return status == GODWIT_OK ? 0 : 1;
}
