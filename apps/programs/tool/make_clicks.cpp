// A synthetic click log: ids that follow a power law, each with a planted effect; pairs of fields that
// interact through planted factors; and counts with effects of their own.

#include <array>

#include "shardgrad/apps/programs/tool/commands.h"
#include "shardgrad/core/base/scalar_math.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/random.h"
#include "shardgrad/dist/metrics.h"
#include "shardgrad/io/output/output_file.h"

namespace shardgrad::tool {
namespace {

using detail::joined;

struct IdField {
  std::string name;
  double values;
};

struct Plan {
  char separator;
  bool header;
  std::vector<std::string> counts;
  std::vector<IdField> ids;
  std::vector<std::pair<int, int>> interactions;
};

Plan csv_plan() {
  return {',',
          true,
          {"price", "position"},
          {{"user", 20000}, {"item", 5000}, {"site", 200}, {"category", 30}, {"country", 20}, {"device", 4}},
          {{2, 3}, {3, 4}, {1, 5}}};
}

// With the numbers of distinct values in Criteo's Kaggle set.
Plan criteo_plan() {
  Plan plan{'\t', false, std::vector<std::string>(13), {}, {{5, 13}, {16, 21}, {8, 24}}};
  for (const double values :
       {1460, 583,   10131227, 2202608, 305,  24,   12517, 633,     3,  93145, 5683,   8351593, 3194,
        27,   14992, 5461306,  10,      5652, 2173, 4,     7046547, 18, 15,    286181, 105,     142572}) {
    plan.ids.push_back({"", values});
  }
  return plan;
}

class Generator {
 public:
  Generator(Plan plan, Index seed, double skew, double scale)
      : plan_(std::move(plan)), rows_(Random(seed).fork("rows")), skew_(skew), ranks_(plan_.ids.size()) {
    for (IdField& field : plan_.ids)
      field.values = std::max(2.0, field.values * (field.values >= 1000 ? scale : 1));
  }

  std::string header() const {
    if (!plan_.header) return "";
    std::vector<std::string> names{"clicked"};
    names.insert(names.end(), plan_.counts.begin(), plan_.counts.end());
    for (const IdField& field : plan_.ids) names.push_back(field.name);
    return joined(names, ",") + "\n";
  }

  // Appends a row, and returns its true logit and its label.
  std::pair<float, float> append(Index row, std::string& text) {
    const std::size_t label_at = text.size();
    text += '0';
    Index draw = 0;
    double logit = -1.5;
    for (int c = 0; c < std::ssize(plan_.counts); ++c) {
      const double count = std::floor(std::exp(1 + c % 4 + 1.2 * rows_.normal(row, draw++)));
      text += plan_.separator;
      if (rows_.uniform(row, draw++) < 0.1) continue;
      logit += (c % 2 == 0 ? 0.4 : -0.4) * (std::log1p(count) - 1 - c % 4) / std::sqrt(plan_.counts.size());
      text += std::to_string(static_cast<Index>(count));
    }
    for (std::size_t f = 0; f < ranks_.size(); ++f) {
      ranks_[f] = power_law(rows_.uniform(row, draw++), plan_.ids[f].values);
      const std::uint64_t bits = truth_.bits(ranks_[f], f);
      logit += 3.5 * (static_cast<double>(bits >> 40) * 0x1p-24 - 0.5) / std::sqrt(ranks_.size());
      fmt::format_to(std::back_inserter(text), "{}{:08x}", plan_.separator, static_cast<std::uint32_t>(bits));
    }
    for (const auto& [a, b] : plan_.interactions) {
      for (int k = 1; k <= 2; ++k)
        logit += 0.35 * truth_.normal(ranks_[a], k * 1000 + a) * truth_.normal(ranks_[b], k * 1000 + b);
    }
    const bool clicked = rows_.uniform(row, draw) < detail::logistic(logit);
    text[label_at] = clicked ? '1' : '0';
    text += '\n';
    return {logit, clicked};
  }

 private:
  Index power_law(double uniform, double values) const {
    const double exponent = 1 - skew_;
    if (std::abs(exponent) < 1e-9) return static_cast<Index>(std::pow(values + 1, uniform));
    return static_cast<Index>(std::pow(uniform * (std::pow(values + 1, exponent) - 1) + 1, 1 / exponent));
  }

  Plan plan_;
  Random rows_;
  Random truth_{0};  // the same for every seed, so that one log can test a model of another
  double skew_;
  std::vector<Index> ranks_;
};

}  // namespace

int make_clicks(const Call& call) {
  std::string path, format = "csv";
  Index rows = 100'000, seed = 1;
  double skew = 1.05, scale = 1;
  cli::SettingTable flags;
  flags.add_positional("FILE", &path, "the log to write");
  flags.add("rows", &rows, "examples").range(1);
  flags.add("seed", &seed, "draws other rows from the same planted model");
  flags.add("format", &format, "8 named features, or Criteo's 39").one_of({"csv", "criteo"});
  flags.add("skew", &skew, "exponent of the ids' power law; 0 makes all ids equally likely").range(0, 4);
  flags.add("id-scale", &scale, "multiplies the number of values of the large fields").range(1e-6, 1e6);
  if (!call.read(flags)) return 0;

  call.world.together([&] {
    if (!call.speaks()) return;
    constexpr Index kWrittenRows = 4096, kMostScored = 10'000'000;
    Generator generator(format == "csv" ? csv_plan() : criteo_plan(), seed, skew, scale);
    detail::OutputFile file(path);
    file.write(generator.header());
    Metrics best(Task::binary);
    for (Index first = 0; first < rows; first += kWrittenRows) {
      const Index count = std::min(kWrittenRows, rows - first);
      std::string text;
      Tensor logits = Tensor::empty({count}), labels = Tensor::empty({count});
      for (Index i = 0; i < count; ++i)
        std::tie(logits.data<float>()[i], labels.data<float>()[i]) = generator.append(first + i, text);
      file.write(text);
      if (first < kMostScored) best.add(logits, labels);
    }
    file.finish();
    const std::string outcome = fmt::format("wrote {} rows to {}; best possible AUC {:.4f}", rows,
                                            detail::printable(path), best.finish({}).auc.value_or(NAN));
    if (path == "-") return detail::say(outcome);
    fmt::print("{}\n", outcome);
  });
  return 0;
}

}  // namespace shardgrad::tool
