// A model that can be wide, ranked by pairs, or wrong in several ways, for test_plugins.py.

#include "shardgrad/apps/ctr/model.h"
#include "shardgrad/autograd/trace.h"

using namespace shardgrad;
using namespace shardgrad::ctr;

namespace {

struct Workbench {
  struct Options {
    std::string kind = "plain";
    std::vector<std::string> fields;

    void add_flags(Flags& flags) {
      flags.add("kind", kind, "what it does",
                {"plain", "quantiles", "pairs", "fields", "bad-value", "bad-slope", "wrong-slope", "twins"});
      flags.add("fields", fields, "in this order");
    }
  };

  std::string kind;
  Embedding vectors;
  Dense head;

  Workbench(const Scope& vars, const Schema& schema, const Options& options)
      : kind(options.kind),
        vectors(vars / "embedding",
                options.fields.empty() ? schema.categorical() : schema.fields(options.fields),
                {.keeps_widths = true}),
        head(vars / "head", vectors.width() + schema.numeric_width(),
             kind == "quantiles" ? 2 : schema.output_width()) {}

  Outputs operator()(const Block& x) const {
    const Var y = head(concat({vectors.flat(x), x.numeric()}, 1));
    const LayerScope layer("last");
    if (kind == "fields") return {{"score", y}, {"vectors", vectors.flat(x)}};
    if (kind == "bad-value") return {{"score", y + log(-1 - square(y))}};
    // Finite only where the first two numbers of a row are equal.
    if (kind == "twins")
      return {
          {"score", y + log(1 - 100 * square(slice(x.numeric(), 1, 0, 1) - slice(x.numeric(), 1, 1, 2)))}};
    if (kind == "bad-slope") return {{"score", y + sqrt(0 * y)}};
    return {{"score", kind == "wrong-slope" ? 2 * y - stop_gradient(y) : y}};
  }

  Var loss(const Block& x, const Outputs& y) const {
    if (kind == "pairs") return pairwise_loss(y[0].value, x.labels(), x.groups());
    if (kind != "quantiles") return sigmoid_cross_entropy(y[0].value, x.labels());
    const Var errors = Var(x.labels()) - y[0].value, levels = Tensor::of<float>({0.1F, 0.9F});
    return sum(maximum(levels * errors, (levels - 1) * errors), {1});
  }

  TrainerHooks trainer_hooks() const {
    const auto missed = [](const ScoredExamples& rows) {
      double count = 0;
      const std::vector<float>& ends = rows.outputs.at("score");
      for (std::size_t i = 0; i < rows.labels.size(); ++i)
        count += rows.labels[i] < ends[2 * i] || rows.labels[i] > ends[2 * i + 1] ? 1 : 0;
      return count / static_cast<double>(rows.labels.size());
    };
    if (kind != "quantiles") return {};
    return {.metrics = {{"missed", missed, CustomMetric::Better::lower}}};
  }
};

}  // namespace

int main(int argc, char** argv) { return ctr::main<Workbench>(argc, argv); }
