#include "shardgrad.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/retrieval/rank/user_request.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/core/base/warning_scope.h"

using shardgrad::ctr::UnknownIds;
using shardgrad::detail::RequestRows;

struct shardgrad_model {
  shardgrad_model(const char* path, const std::vector<std::string>& plugins) {
    using namespace shardgrad;
    const Checkpoint checkpoint = detail::open_model(path, {});
    if (detail::read_record(checkpoint, path).kind == detail::ModelKind::retrieval) {
      recommender.emplace(checkpoint, path, Communicator(), plugins).prepare_lists();
    } else {
      outputs = scorer.emplace(checkpoint, path, Communicator(), ctr::detail::LoadOptions{.plugins = plugins})
                    .outputs();
    }
  }

  // One or the other.
  std::optional<shardgrad::ctr::detail::Model> scorer;
  mutable std::optional<shardgrad::retrieval::Recommender> recommender;
  std::vector<std::string> outputs;
};

struct shardgrad_list : shardgrad::retrieval::UserList {};

/// without_mpi.ld gives this in place of MPI's functions.
extern "C" void without_mpi() { std::abort(); }

namespace {

template <class Work>
int without_exceptions(char** error, Work work) noexcept {
  const auto end_with = [&](int status, const char* message) {
    if (error != nullptr) *error = message == nullptr ? nullptr : strdup(message);
    return status;
  };
  try {
    work();
    return end_with(SHARDGRAD_OK, nullptr);
  } catch (const shardgrad::DamagedCheckpoint& problem) {
    return end_with(SHARDGRAD_FAILED, problem.what());
  } catch (const shardgrad::InputError& problem) {
    return end_with(SHARDGRAD_BAD_INPUT, problem.what());
  } catch (const std::exception& problem) {
    return end_with(SHARDGRAD_FAILED, problem.what());
  } catch (...) {
    return end_with(SHARDGRAD_FAILED, "an exception that is not a std::exception");
  }
}

void require_given(const void* pointer, std::string_view name) {
  if (pointer == nullptr) shardgrad::fail<shardgrad::InputError>("`{}` is null", name);
}

std::vector<std::string> texts_from(const char* const* texts, size_t count, std::string_view name) {
  if (count > 0) require_given(texts, name);
  std::vector<std::string> copies;
  copies.reserve(count);
  for (size_t i = 0; i < count; ++i) copies.emplace_back(texts[i] != nullptr ? texts[i] : "");
  return copies;
}

template <class Score>
void hand_over(const shardgrad_model* model, float* scores, double* unknown_share, Score score) {
  require_given(model, "model");
  if (!model->scorer)
    shardgrad::fail<shardgrad::InputError>("the model is a recommender; use shardgrad_recommend");
  UnknownIds unknown;
  const std::vector<float> values = score(unknown_share != nullptr ? &unknown : nullptr);
  if (unknown_share != nullptr) *unknown_share = unknown.share();
  if (!values.empty()) require_given(scores, "scores");
  std::ranges::copy(values, scores);
}

}  // namespace

const char* shardgrad_version() { return SHARDGRAD_VERSION; }

shardgrad_model* shardgrad_load(const char* path, char** error) {
  return shardgrad_load_with_plugin(path, nullptr, error);
}

shardgrad_model* shardgrad_load_with_plugin(const char* path, const char* plugin, char** error) {
  shardgrad_model* model = nullptr;
  without_exceptions(error, [&] {
    require_given(path, "path");
    model = new shardgrad_model(path, texts_from(&plugin, plugin == nullptr ? 0 : 1, "plugin"));
  });
  return model;
}

void shardgrad_free_model(shardgrad_model* model) { delete model; }
void shardgrad_free_error(char* error) { std::free(error); }

size_t shardgrad_output_count(const shardgrad_model* model) {
  return model == nullptr ? 0 : model->outputs.size();
}

const char* shardgrad_output_name(const shardgrad_model* model, size_t output) {
  return output < shardgrad_output_count(model) ? model->outputs[output].c_str() : nullptr;
}

int shardgrad_score(const shardgrad_model* model, const char* const* columns, size_t column_count,
                    const char* const* cells, size_t row_count, float* scores, char** error) {
  return shardgrad_score_checked(model, columns, column_count, cells, row_count, scores, nullptr, error);
}

int shardgrad_score_lines(const shardgrad_model* model, const char* const* lines, size_t row_count,
                          float* scores, char** error) {
  return shardgrad_score_lines_checked(model, lines, row_count, scores, nullptr, error);
}

int shardgrad_score_checked(const shardgrad_model* model, const char* const* columns, size_t column_count,
                            const char* const* cells, size_t row_count, float* scores, double* unknown_share,
                            char** error) {
  return without_exceptions(error, [&] {
    hand_over(model, scores, unknown_share, [&](UnknownIds* unknown) {
      if (row_count * column_count > 0) require_given(cells, "cells");
      RequestRows rows;
      rows.size = static_cast<shardgrad::Index>(row_count);
      for (const std::string& name : texts_from(columns, column_count, "columns"))
        rows.columns.push_back({name});
      for (size_t i = 0; i < row_count * column_count; ++i)
        rows.columns[i % column_count].values.push_back(rows.text(cells[i] != nullptr ? cells[i] : ""));
      return model->scorer->score(rows, unknown);
    });
  });
}

int shardgrad_score_lines_checked(const shardgrad_model* model, const char* const* lines, size_t row_count,
                                  float* scores, double* unknown_share, char** error) {
  return without_exceptions(error, [&] {
    hand_over(model, scores, unknown_share, [&](UnknownIds* unknown) {
      return model->scorer->score_lines(texts_from(lines, row_count, "lines"), unknown);
    });
  });
}

int shardgrad_recommend(const shardgrad_model* model, const shardgrad_query* query, shardgrad_list** list,
                        char** error) {
  using namespace shardgrad;
  return without_exceptions(error, [&] {
    require_given(list, "list");
    *list = nullptr;
    require_given(model, "model");
    require_given(query, "query");
    if (!model->recommender) fail<InputError>("the model is no recommender; use shardgrad_score");
    if (query->top > retrieval::kMostRanked)
      fail<InputError>("`top` must be at most {}", retrieval::kMostRanked);
    retrieval::UserRequest request{.user = query->user != nullptr ? query->user : "",
                                   .history = texts_from(query->history, query->history_count, "history"),
                                   .exclude = texts_from(query->exclude, query->exclude_count, "exclude")};
    if (query->top > 0) request.top = query->top;
    if (query->items != nullptr) request.items = texts_from(query->items, query->item_count, "items");
    const std::vector<std::string> names = texts_from(query->columns, query->column_count, "columns"),
                                   cells = texts_from(query->cells, query->column_count, "cells");
    for (size_t i = 0; i < names.size(); ++i)
      request.context.add_shared(names[i], request.context.text(cells[i]));
    const detail::WarningScope not_printed([](std::string_view /*warning*/) {});
    *list = new shardgrad_list{recommend_to(*model->recommender, request)};
  });
}

size_t shardgrad_list_size(const shardgrad_list* list) { return list == nullptr ? 0 : list->items.size(); }

const char* shardgrad_list_item(const shardgrad_list* list, size_t place) {
  return place < shardgrad_list_size(list) ? list->items[place].item.c_str() : nullptr;
}

float shardgrad_list_score(const shardgrad_list* list, size_t place) {
  return place < shardgrad_list_size(list) ? list->items[place].score : NAN;
}

void shardgrad_free_list(shardgrad_list* list) { delete list; }
