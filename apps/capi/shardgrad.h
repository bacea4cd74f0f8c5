/* Scores rows with a saved model, to the same bits as predict_ctr. It starts no MPI and no thread.
 *
 * A function that can fail takes `error`. Unless that is null, it is set to null on success, and otherwise to
 * a message that the caller passes to shardgrad_free_error. Several threads may use one model at once, and
 * so may forked children. */
#ifndef SHARDGRAD_H
#define SHARDGRAD_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct shardgrad_model shardgrad_model;

enum {
  SHARDGRAD_OK = 0,
  SHARDGRAD_FAILED = 1,   /* such as for want of memory */
  SHARDGRAD_BAD_INPUT = 2 /* a mistake in the arguments or the rows */
};

const char* shardgrad_version(void);

/* `path` is a run folder, its model/, or a checkpoint. Returns null on failure. */
shardgrad_model* shardgrad_load(const char* path, char** error);
/* The same for a model of your own, whose code is in the file `plugin`. */
shardgrad_model* shardgrad_load_with_plugin(const char* path, const char* plugin, char** error);
/* Both accept null. */
void shardgrad_free_model(shardgrad_model* model);
void shardgrad_free_error(char* error);

/* A row has one score for each output, or class, and a lone output is called "score". A name lives as long as
   the model, and is null past the last. */
size_t shardgrad_output_count(const shardgrad_model* model);
const char* shardgrad_output_name(const shardgrad_model* model, size_t output);

/* `cells` holds row_count * column_count texts, row by row, as they would stand in a CSV file without quotes;
 * null is a missing value. Columns match the model's by name. `scores` has room for row_count * outputs
 * floats, and is left alone on failure. */
int shardgrad_score(const shardgrad_model* model, const char* const* columns, size_t column_count,
                    const char* const* cells, size_t row_count, float* scores, char** error);

/* The same for a model that was trained on libsvm or libffm, with a line of that format for each row. */
int shardgrad_score_lines(const shardgrad_model* model, const char* const* lines, size_t row_count,
                          float* scores, char** error);

/* Both again, and they also give the share of the rows' ids that are unknown to the model and so read as
 * zeros. It is NaN if there is no id that could be unknown. */
int shardgrad_score_checked(const shardgrad_model* model, const char* const* columns, size_t column_count,
                            const char* const* cells, size_t row_count, float* scores, double* unknown_share,
                            char** error);
int shardgrad_score_lines_checked(const shardgrad_model* model, const char* const* lines, size_t row_count,
                                  float* scores, double* unknown_share, char** error);

#ifdef __cplusplus
}
#endif

#endif
