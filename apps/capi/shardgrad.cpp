#include "shardgrad.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "shardgrad/apps/ctr/predictor.h"
#include "shardgrad/core/base/signals.h"
#include "shardgrad/core/error.h"

using shardgrad::ctr::UnknownIds;

struct shardgrad_model {
  shardgrad::ctr::Predictor predictor;
  std::vector<std::string> outputs = predictor.outputs();
};

namespace {

[[gnu::constructor]] void on_loading() { shardgrad::detail::take_signals_back_from_ucx(); }

template <class Work>
int without_exceptions(char** error, Work work) noexcept {
  const auto end_with = [&](int status, const char* message) {
    if (error != nullptr) *error = message == nullptr ? nullptr : strdup(message);
    return status;
  };
  try {
    work();
    return end_with(SHARDGRAD_OK, nullptr);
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
void hand_over(float* scores, double* unknown_share, Score score) {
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
    model = new shardgrad_model{
        shardgrad::ctr::Predictor(path, texts_from(&plugin, plugin == nullptr ? 0 : 1, "plugin"))};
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
    require_given(model, "model");
    std::vector<std::vector<std::string>> rows(row_count);
    for (size_t row = 0; row < row_count; ++row)
      rows[row] = texts_from(cells + row * column_count, column_count, "cells");
    hand_over(scores, unknown_share, [&](UnknownIds* unknown) {
      return model->predictor.score(texts_from(columns, column_count, "columns"), rows, unknown);
    });
  });
}

int shardgrad_score_lines_checked(const shardgrad_model* model, const char* const* lines, size_t row_count,
                                  float* scores, double* unknown_share, char** error) {
  return without_exceptions(error, [&] {
    require_given(model, "model");
    hand_over(scores, unknown_share, [&](UnknownIds* unknown) {
      return model->predictor.score_lines(texts_from(lines, row_count, "lines"), unknown);
    });
  });
}
