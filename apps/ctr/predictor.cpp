#include "shardgrad/apps/ctr/predictor.h"

#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/io/data/order.h"

namespace shardgrad::ctr {

using namespace detail;

struct Predictor::State {
  SavedModel model;

  std::vector<float> score(const Layout& layout, std::vector<std::string> lines) const {
    const Parser parser(model.card.schema, layout, "the input", {.targets_optional = true});
    std::vector<Record> records;
    for (std::string& line : lines) {
      const auto size = static_cast<std::uint32_t>(line.size());
      records.push_back({line.append(kScanPadding, '\0').data(), size, 0, std::ssize(records), 0});
    }
    Network& network = *model.network;
    const Batching batching{std::ssize(records), std::clamp<Index>(std::ssize(records), 1, 4096), 256};
    std::vector<float> scores;
    for (Index step = 0; step < batching.steps(); ++step) {
      network.read(batching.blocks(), [&](Index block) {
        const auto [begin, end] = batching.block_rows(step, block);
        Examples examples = parser.parse(std::span(records).subspan(begin, end - begin));
        if (!examples.bad.empty())
          fail<InputError>("row {}{}", examples.bad[0].record.number + 1, examples.bad[0].problem);
        return examples;
      });
      for (const std::vector<Tensor>& outputs : network.evaluate()) {
        if (outputs.empty()) continue;
        for (const float output : outputs[0].span<float>())
          scores.push_back(score_of(network.outputs()[0].task, output));
      }
    }
    return scores;
  }
};

Predictor::Predictor(const std::filesystem::path& model)
    : state_(std::make_unique<State>(State{SavedModel(built_in_models(), model, {})})) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

std::vector<float> Predictor::score(const std::vector<std::string>& columns,
                                    const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::string> lines;
  for (const std::vector<std::string>& cells : rows) {
    std::string& line = lines.emplace_back();
    for (const std::string& cell : cells) {
      line += line.empty() ? "\"" : ",\"";
      for (const char c : cell) line.append(c == '"' ? 2 : 1, c);
      line += '"';
    }
  }
  return state_->score({.width = std::ssize(columns), .names = columns}, std::move(lines));
}

std::vector<float> Predictor::score_lines(const std::vector<std::string>& lines) {
  const Format format = state_->model.card.schema.format;
  if (!is_sparse(format))
    fail<InputError>("the model was trained on {}, so give it cells by column", to_string(format));
  return state_->score({.format = format, .dialect = {' '}}, lines);
}

}  // namespace shardgrad::ctr
