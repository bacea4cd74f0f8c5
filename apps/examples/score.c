/* Scores one row through the C interface.
 *   cc score.c -lshardgrad -o score && ./score runs/first/model price 12.5 item shoes ... */
#include <shardgrad.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  if (argc < 4 || argc % 2 != 0) {
    fprintf(stderr, "usage: %s MODEL COLUMN VALUE [COLUMN VALUE]...\n", argv[0]);
    return 2;
  }
  const size_t count = (size_t)argc / 2 - 1;
  const char* columns[count];
  const char* cells[count];
  for (size_t i = 0; i < count; ++i) {
    columns[i] = argv[2 + 2 * i];
    cells[i] = argv[3 + 2 * i];
  }

  char* error = NULL;
  shardgrad_model* model = shardgrad_load(argv[1], &error);
  const size_t outputs = shardgrad_output_count(model);
  float* scores = calloc(outputs, sizeof(float));
  const int status =
      model == NULL ? SHARDGRAD_BAD_INPUT : shardgrad_score(model, columns, count, cells, 1, scores, &error);
  if (status == SHARDGRAD_OK) {
    for (size_t i = 0; i < outputs; ++i) printf("%s %.9g\n", shardgrad_output_name(model, i), scores[i]);
  } else {
    fprintf(stderr, "error: %s\n", error);
  }
  free(scores);
  shardgrad_free_error(error);
  shardgrad_free_model(model);
  return status;
}
