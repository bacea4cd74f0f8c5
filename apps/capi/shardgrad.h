/* Scores rows and recommends with a saved model, to the same bits as predict_ctr and recommend. It needs no
 * MPI, and starts no thread.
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
  SHARDGRAD_FAILED = 1,   /* such as for want of memory, or damaged files */
  SHARDGRAD_BAD_INPUT = 2 /* a mistake in the arguments or the rows */
};

const char* shardgrad_version(void);

/* `path` is a run folder, its model/, or a checkpoint, of either trainer. Returns null on failure. */
shardgrad_model* shardgrad_load(const char* path, char** error);
/* The same for a model of your own, whose code is in the file `plugin`. */
shardgrad_model* shardgrad_load_with_plugin(const char* path, const char* plugin, char** error);
/* Both accept null. */
void shardgrad_free_model(shardgrad_model* model);
void shardgrad_free_error(char* error);

/* A row has one score for each output, or class, and a lone output is called "score". A name lives as long as
   the model, and is null past the last. A recommender has none. */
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

/* What a recommender is asked. Set what you do not need to zero. */
typedef struct {
  const char* user;           /* null for a guest */
  size_t top;                 /* by default as in training */
  const char* const* history; /* the user's latest items, the oldest first */
  size_t history_count;
  const char* const* exclude;
  size_t exclude_count;
  const char* const* items; /* the only ones to rank, unless it is null */
  size_t item_count;
  const char* const* columns; /* with a cell for each, such as the user's features */
  const char* const* cells;
  size_t column_count;
} shardgrad_query;

typedef struct shardgrad_list shardgrad_list;

/* Sets `list` to the user's best items, or to null on failure. Pass it to shardgrad_free_list. */
int shardgrad_recommend(const shardgrad_model* model, const shardgrad_query* query, shardgrad_list** list,
                        char** error);
size_t shardgrad_list_size(const shardgrad_list* list);
/* The best is at place 0. An item lives as long as its list. Past the last, they give null and NaN. */
const char* shardgrad_list_item(const shardgrad_list* list, size_t place);
float shardgrad_list_score(const shardgrad_list* list, size_t place);
void shardgrad_free_list(shardgrad_list* list);

#ifdef __cplusplus
}
#endif

#endif
