#include "shardgrad.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "shardgrad/apps/ctr/predictor.h"
#include "shardgrad/core/error.h"

struct shardgrad_model {
  shardgrad::ctr::Predictor predictor;
  std::vector<std::string> outputs = predictor.outputs();
};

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

void hand_over(const std::vector<float>& values, float* scores) {
  if (!values.empty()) require_given(scores, "scores");
  std::ranges::copy(values, scores);
}

}  // namespace

const char* shardgrad_version() { return SHARDGRAD_VERSION; }

shardgrad_model* shardgrad_load(const char* path, char** error) {
  shardgrad_model* model = nullptr;
  without_exceptions(error, [&] {
    require_given(path, "path");
    // HDF5 may have been built without locks.
    static std::mutex loading;
    const std::scoped_lock lock(loading);
    model = new shardgrad_model{shardgrad::ctr::Predictor(path)};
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
  return without_exceptions(error, [&] {
    require_given(model, "model");
    std::vector<std::vector<std::string>> rows(row_count);
    for (size_t row = 0; row < row_count; ++row)
      rows[row] = texts_from(cells + row * column_count, column_count, "cells");
    hand_over(model->predictor.score(texts_from(columns, column_count, "columns"), rows), scores);
  });
}

int shardgrad_score_lines(const shardgrad_model* model, const char* const* lines, size_t row_count,
                          float* scores, char** error) {
  return without_exceptions(error, [&] {
    require_given(model, "model");
    hand_over(model->predictor.score_lines(texts_from(lines, row_count, "lines")), scores);
  });
}
