/* Runs a model through the contract, on raw files:
 *
 *     run_model MODEL.tosa INPUT... OUTPUT...
 *
 * A failure ends the process, so this releases objects only on the way that succeeds. */
#include <stdio.h>
#include <stdlib.h>
#include <tosavk/tosavk.h>

static void check(tosavk_status status) {
  if (status == TOSAVK_OK) return;
  fprintf(stderr, "run_model: %s\n", tosavk_last_error_message());
  exit(1);
}

static FILE* open_file(const char* path, const char* mode) {
  FILE* file = fopen(path, mode);
  if (file) return file;
  perror(path);
  exit(1);
}

/* Sources and sinks need not lie in memory: these two work straight on files. */
static tosavk_status read_at(void* file, uint64_t offset, void* out, size_t bytes) {
  const int done = fseek(file, (long)offset, SEEK_SET) == 0 && fread(out, 1, bytes, file) == bytes;
  return done ? TOSAVK_OK : TOSAVK_OUT_OF_BOUNDS;
}

static tosavk_status write_at(void* file, uint64_t offset, const void* in, size_t bytes) {
  const int done = fseek(file, (long)offset, SEEK_SET) == 0 && fwrite(in, 1, bytes, file) == bytes;
  return done && fflush(file) == 0 ? TOSAVK_OK : TOSAVK_EXTERNAL;
}

static tosavk_source open_source(const char* path) {
  FILE* file = open_file(path, "rb");
  fseek(file, 0, SEEK_END);
  return (tosavk_source){sizeof(tosavk_source), .size = (uint64_t)ftell(file), .read_at = read_at,
                         .user = file};
}

/* Makes a buffer for a slot, and fills it from `input` unless that is null. */
static tosavk_binding bind_slot(tosavk_backend* backend, tosavk_context context, const tosavk_model* model,
                                uint32_t slot, const char* input) {
  tosavk_tensor_info tensor = {sizeof tensor};
  check(tosavk_model_get_tensor(model, slot, &tensor));
  const uint32_t usage = input ? TOSAVK_USAGE_TRANSFER_DESTINATION | TOSAVK_USAGE_PROGRAM_INPUT
                               : TOSAVK_USAGE_TRANSFER_SOURCE | TOSAVK_USAGE_PROGRAM_OUTPUT;
  const tosavk_buffer_desc desc = {sizeof desc, tensor.bytes, 16, TOSAVK_DOMAIN_DEVICE, usage};
  tosavk_binding binding = {slot, input ? TOSAVK_ACCESS_READ : TOSAVK_ACCESS_WRITE, .bytes = tensor.bytes};
  check(tosavk_allocate_buffer(backend, context, &desc, &binding.buffer, NULL));
  if (input) {
    const tosavk_source source = open_source(input);
    if (source.size != tensor.bytes) {
      fprintf(stderr, "run_model: %s must hold %llu bytes\n", input, (unsigned long long)tensor.bytes);
      exit(1);
    }
    check(tosavk_write_buffer(backend, binding.buffer, 0, &source));
    fclose(source.user);
  }
  return binding;
}

int main(int argc, char** argv) {
  if (argc < 3) return fputs("usage: run_model MODEL.tosa INPUT... OUTPUT...\n", stderr), 1;
  char** paths = argv + 2;

  const tosavk_source file = open_source(argv[1]);
  tosavk_model* model;
  tosavk_model_info info = {sizeof info};
  check(tosavk_describe_model(&file, NULL, &model));
  check(tosavk_model_get_info(model, &info));
  const uint32_t slots = info.input_count + info.output_count;
  if ((uint32_t)argc - 2 != slots) return fprintf(stderr, "run_model: the model needs %u files\n", slots), 1;

  const tosavk_options options = {sizeof options, .flags = TOSAVK_OPEN_ALLOW_SOFTWARE};
  const tosavk_artifact artifact = {sizeof artifact, &file, UINT64_MAX, info.target, TOSAVK_FORMAT_TOSA};
  tosavk_backend* backend;
  tosavk_context context;
  tosavk_queue queue;
  tosavk_program program;
  check(tosavk_open(&options, &backend));
  check(tosavk_create_context(backend, 0, &context));
  check(tosavk_create_queue(backend, context, 0, &queue));
  check(tosavk_load_program(backend, context, &artifact, &program));
  fclose(file.user);

  tosavk_binding* bindings = calloc(slots, sizeof *bindings);
  if (!bindings) return 1;
  for (uint32_t slot = 0; slot < slots; ++slot) {
    bindings[slot] = bind_slot(backend, context, model, slot, slot < info.input_count ? paths[slot] : NULL);
  }

  tosavk_event event;
  tosavk_event_state state = {sizeof state};
  check(tosavk_submit(backend, queue, program, bindings, slots, 0, &event).status);
  check(tosavk_wait_event(backend, event, 0, &state));
  if (state.state == TOSAVK_EVENT_FAILED) check(tosavk_event_error(backend, event));
  check(tosavk_destroy_event(backend, event).status);

  for (uint32_t slot = info.input_count; slot < slots; ++slot) {
    FILE* output = open_file(paths[slot], "wb");
    const tosavk_sink sink = {sizeof sink, bindings[slot].bytes, .write_at = write_at, .user = output};
    check(tosavk_read_buffer(backend, bindings[slot].buffer, 0, &sink));
    fclose(output);
  }

  for (uint32_t slot = 0; slot < slots; ++slot)
    check(tosavk_free_buffer(backend, bindings[slot].buffer).status);
  check(tosavk_unload_program(backend, program).status);
  check(tosavk_destroy_queue(backend, queue).status);
  check(tosavk_destroy_context(backend, context).status);
  tosavk_close(backend);
  tosavk_model_destroy(model);
  free(bindings);
  return 0;
}
