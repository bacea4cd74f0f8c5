#include "shardgrad/apps/serve/answers.h"

#include <fmt/ranges.h>

#include "shardgrad/apps/ctr/analysis/analyses.h"
#include "shardgrad/core/base/warning_scope.h"
#include "shardgrad/io/sources/text/line_source.h"

namespace shardgrad::serve {
namespace {

using namespace detail;
using ctr::detail::Network;

const ctr::detail::Model& scorer_of(const ServedModel& model) {
  if (!model.scorer) fail<InputError>("this model is a recommender, and answers :recommend");
  return *model.scorer;
}

LineSource lines_of(const RequestRows& rows, const DataSchema& schema) {
  const RequestSource cells(rows, "the request");
  std::vector<std::string> lines;
  for (Row row{}; row.number < rows.size; ++row.number) {
    const Cell cell = cell_at(cells.cells(row), 0);
    if (cell.kind == Cell::Kind::list)
      fail<InputError>("{} must be a line of {}, as a text", cells.place_of(row), to_string(schema.format));
    lines.emplace_back(cell.text);
  }
  return {std::move(lines), schema.hints(Labels::optional), "the request", rows.place_of};
}

std::vector<float> scores_for(ServedModel& model, const RequestRows& rows) {
  if (rows.size == 0) return {};
  const ctr::detail::Model& scorer = scorer_of(model);
  const DataSchema& schema = scorer.card().schema;
  ctr::UnknownIds counts;
  const std::vector<float> scores = model.use([&] {
    return is_sparse(schema.format) ? scorer.score(lines_of(rows, schema), &counts)
                                    : scorer.score(rows, &counts);
  });
  model.ids += counts.ids;
  model.unknown_ids += counts.unknown;
  return scores;
}

// Calls `write` with each number below `count`, between brackets and commas.
template <class Write>
void write_each(std::string& out, std::string_view brackets, Index count, const Write& write) {
  out += brackets[0];
  for (Index i = 0; i < count; ++i) {
    if (i > 0) out += ',';
    write(i);
  }
  out += brackets[1];
}

std::vector<Index> output_starts(const Network& network) {
  std::vector<Index> starts{0};
  for (const Network::OutputInfo& output : network.outputs()) starts.push_back(starts.back() + output.width);
  return starts;
}

void rerank(std::vector<retrieval::ListedItem>& items, RequestRows rows, ServedModel& ranker) {
  const Network& network = scorer_of(ranker).network();
  const std::size_t output = network.label_output();
  if (network.outputs()[output].width > 1 || is_sparse(network.features().data.format))
    fail<InputError>("rerank needs a model that reads columns, and gives a row one score");
  for (const ModelInputs::Column& column : ranker.inputs.columns) {
    if (!column.is_joined && std::ranges::none_of(rows.columns, std::bind_front(same_name, column.name),
                                                  &RequestRows::Column::name))
      fail<InputError>(
          "the context has no column {}, which the model for rerank needs; give null for a missing value",
          quote(column.name));
  }
  rows.place_of = [&](Index row) { return "item " + quote(items[row].item); };
  const std::vector<float> scores = scores_for(ranker, rows);
  const std::vector<Index> starts = output_starts(network);
  for (std::size_t i = 0; i < items.size(); ++i) items[i].score = scores[i * starts.back() + starts[output]];
  std::ranges::stable_sort(items, std::greater(), &retrieval::ListedItem::score);
}

Json tensor_info(const std::string& name, bool is_numeric, std::optional<Index> width) {
  Json dims = Json::array({{{"size", "-1"}, {"name", ""}}});
  if (width) dims.push_back({{"size", std::to_string(*width)}, {"name", ""}});
  return {{"dtype", is_numeric ? "DT_FLOAT" : "DT_STRING"},
          {"tensor_shape", {{"dim", dims}, {"unknown_rank", false}}},
          {"name", name}};
}

}  // namespace

std::string predict(ServedModel& model, std::string& body, const Limits& limits) {
  const Network& network = scorer_of(model).network();
  const Instances instances = read_instances(body, model.inputs, limits);
  const std::vector<float> scores = scores_for(model, instances.rows);
  const std::vector<Index> starts = output_starts(network);
  const std::vector<Network::OutputInfo>& outputs = network.outputs();

  std::string out = instances.is_by_column ? R"({"outputs":)" : R"({"predictions":)";
  const auto write_value = [&](Index row, Index output) {
    const auto write = [&](Index i) {
      fmt::format_to(std::back_inserter(out), "{}", scores[row * starts.back() + starts[output] + i]);
    };
    outputs[output].width == 1 ? write(0) : write_each(out, "[]", outputs[output].width, write);
  };
  const auto by_row = [&](const auto& write) { write_each(out, "[]", instances.rows.size, write); };
  const auto by_output = [&](const auto& write) {
    if (outputs.size() == 1) return write(0);
    write_each(out, "{}", std::ssize(outputs), [&](Index output) {
      out += readable(outputs[output].name) + ":";
      write(output);
    });
  };
  if (instances.is_by_column) {
    by_output([&](Index output) { by_row([&](Index row) { write_value(row, output); }); });
  } else {
    by_row([&](Index row) { by_output([&](Index output) { write_value(row, output); }); });
  }
  return out + "}";
}

std::string explain(ServedModel& model, std::string& body, const Limits& limits) {
  const ctr::detail::Model& scorer = scorer_of(model);
  const RequestRows rows =
      read_instances(body, model.inputs,
                     {.body_bytes = std::min(limits.body_bytes, kMostExplainedBytes), .rows = kMostExplained})
          .rows;
  Json all = Json::array();
  for (Index row = 0; row < rows.size; ++row) {
    const ctr::detail::ModelCard& card = scorer.card();
    all.push_back(json_of(model.use([&] {
      if (is_sparse(card.schema.format)) return explain(scorer, lines_of(rows, card.schema), row);
      return explain(scorer, *card.join(std::make_shared<RequestSource>(rows, "the request"), {}), row);
    })));
  }
  return readable({{"explanations", all}});
}

std::string recommend(ServedModel& model, std::string& body, const Limits& limits, const ModelSlots& models) {
  constexpr Index kUsualCandidates = 100;
  if (!model.recommender) fail<InputError>("this model scores rows, and answers :predict and :explain");
  retrieval::Recommender& recommender = *model.recommender;
  ListOrder order = read_list_order(body, limits);
  retrieval::UserRequest& request = order.request;
  const auto ranker = models.find(order.rerank.value_or(""));
  if (order.rerank && (ranker == models.end() || !ranker->second.current()->scorer))
    fail<InputError>("rerank: {} is not a click model of this server", quote(*order.rerank));
  const Index top = request.top.value_or(*recommender.trained().validation.top);
  if (order.rerank) request.top = std::max(top, order.candidates.value_or(kUsualCandidates));
  limited(rows_for(recommender, request, request.history), limits.body_bytes);

  Json answer{{"items", Json::array()}};
  const WarningScope told([&](std::string_view warning) { answer["warnings"].push_back(warning); });
  auto [items, coverage] = model.use([&] { return recommend_to(recommender, request); });
  model.ids += coverage.subjects + coverage.rows.with_items;
  model.unknown_ids += coverage.unknown + coverage.rows.with_unknown_items;
  if (order.rerank && !items.empty()) {
    std::vector<std::string> ids;
    for (const retrieval::ListedItem& listed : items) ids.push_back(listed.item);
    rerank(items, limited(rows_for(recommender, request, ids), limits.body_bytes), *ranker->second.current());
  }
  if (std::ssize(items) < top)
    warn(fmt::format("the list has fewer than {} items, since no more are left", top));
  for (const auto& [item, source, score] : std::span(items).first(std::min(top, std::ssize(items))))
    answer["items"].push_back({{"item", item}, {"score", score}, {"source", source}});
  return readable(answer);
}

std::string status_of(const ServedModel& model, bool is_behind) {
  const auto entry = [](Index version, const char* state, const char* code, const char* message) {
    return Json{{"version", std::to_string(version)},
                {"state", state},
                {"status", {{"error_code", code}, {"error_message", message}}}};
  };
  Json versions = Json::array({entry(model.version, "AVAILABLE", "OK", "")});
  if (is_behind)
    versions.push_back(
        entry(model.version + 1, "END", "UNKNOWN", "it cannot be loaded; see the server's log"));
  return readable({{"model_version_status", versions}});
}

std::string metadata_of(const ServedModel& model, const std::string& name) {
  Json signature{{"inputs", Json::object()},
                 {"outputs", Json::object()},
                 {"method_name", model.scorer ? "tensorflow/serving/predict" : "recommend"}};
  Json metadata{{"digest", model.digest}};
  for (const ModelInputs::Column& column : model.inputs.columns) {
    if (!column.is_joined)
      signature["inputs"][column.name] = tensor_info(column.name, column.is_numeric, column.list_length);
  }
  if (model.scorer) {
    for (const Network::OutputInfo& output : model.scorer->network().outputs())
      signature["outputs"][output.name] =
          tensor_info(output.name, true, output.width > 1 ? std::optional(output.width) : std::nullopt);
    metadata["scores"] = model.scorer->outputs();
  }
  metadata["signature_def"]["signature_def"]["serving_default"] = signature;
  return readable(
      {{"model_spec", {{"name", name}, {"signature_name", ""}, {"version", std::to_string(model.version)}}},
       {"metadata", metadata}});
}

}  // namespace shardgrad::serve
