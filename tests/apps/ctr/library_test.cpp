// Training and scoring as functions, on files and on columns in memory.
#include <cmath>
#include <csignal>
#include <fstream>
#include <random>

#include "shardgrad/apps/ctr/score.h"
#include "shardgrad/apps/ctr/train.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/io/sources/source.h"
#include "support/harness.h"

namespace shardgrad::test {
namespace {

using namespace ctr;
using testing::HasSubstr;

// One table, as columns of every type and as pandas would write it.
struct Table {
  explicit Table(int rows, unsigned seed = 1) {
    std::mt19937_64 random(seed);
    std::vector<Index> label, count, wide;
    std::vector<float> share;
    std::vector<double> price, code, weight;
    std::vector<std::string> site;
    std::vector<std::vector<Index>> history;
    std::vector<std::vector<std::string>> tags;
    std::vector<bool> no_count, no_tags;
    csv = "label,count,wide,share,price,code,w,site,history,tags\n";
    for (int row = 0; row < rows; ++row) {
      const auto item = static_cast<Index>(random() % 30);
      label.push_back(static_cast<Index>(random() % 30) < item ? 1 : 0);
      count.push_back(static_cast<Index>(random() % 9000) - 3);
      no_count.push_back(row % 11 == 0);
      wide.push_back(INT64_MAX - item);  // which a double would merge
      share.push_back(static_cast<float>(random() % 1000) / 997);
      price.push_back(row % 7 == 0 ? NAN : std::exp(static_cast<double>(random() % 4000) / 100 - 20));
      code.push_back(static_cast<double>(random() % 5));
      weight.push_back(static_cast<double>(random() % 8) / 4);
      site.push_back(std::array{"a, \"b\"", " padded ", "7.0", "", "two\r\nlines"}[random() % 5]);
      history.push_back({item, static_cast<Index>(random() % 30)});
      tags.push_back(row % 3 == 0 ? std::vector<std::string>()
                                  : std::vector<std::string>{"x", std::to_string(item)});
      no_tags.push_back(row % 5 == 0);

      std::string quoted;
      for (const char c : site.back()) quoted.append(c == '"' ? 2 : 1, c);
      csv += fmt::format("{},{},{},{},{},{:.1f},{},\"{}\",\"[{}, {}]\",{}\n", label.back(),
                         no_count.back() ? "" : std::to_string(count.back()), wide.back(), share.back(),
                         row % 7 == 0 ? "" : fmt::format("{}", price.back()), code.back(), weight.back(),
                         quoted, item, history.back()[1],
                         no_tags.back() || tags.back().empty() ? "" : "x|" + tags.back()[1]);
    }
    columns = {{"label", label},     {"count", count, no_count},
               {"wide", wide},       {"share", share},
               {"price", price},     {"code", code},
               {"w", weight},        {"site", site},
               {"history", history}, {"tags", tags, no_tags}};
  }

  std::string csv;
  std::vector<DataColumn> columns;
};

struct Recorder : Observer {
  void started(const RunStart& run) override { start = run; }
  void progress(const Progress& now) override { steps.push_back(now.step); }
  void warning(std::string_view message) override { warnings.emplace_back(message); }
  bool stop_requested() noexcept override {
    return world().rank() == world().size() - 1 && !steps.empty() && steps.back() == stops_at;
  }

  RunStart start;
  std::vector<Index> steps;
  std::vector<std::string> warnings;
  Index stops_at = -1;
};

class Library : public testing::Test {
 protected:
  TrainConfig config_for(const std::string& out) const {
    TrainConfig config;
    config.columns.weight = "w";
    config.model.hidden = {8};
    config.training.epochs = 2;
    config.training.lr = 0.2;
    config.training.batch_size = 256;
    config.validation.holdout = 0.2;
    config.run.out = scratch_ / out;
    return config;
  }

  Dataset as_file(const std::string& text) const {
    if (world().rank() == 0) std::ofstream(scratch_ / "table.csv", std::ios::binary) << text;
    world().barrier();
    return Dataset::files({scratch_ / "table.csv"});
  }

  Scratch scratch_;
  const Table table_{3000};
  const Dataset columns_ = Dataset::columns(table_.columns);
  Recorder observer_;
};

TEST_F(Library, ColumnsGiveTheDigestAndScoresOfCsv) {
  const Dataset file = as_file(table_.csv);
  for (const NumericEncoding encoding : {NumericEncoding::both, NumericEncoding::log}) {
    TrainConfig typed = config_for(fmt::format("typed{}", static_cast<int>(encoding)));
    typed.model.numeric_encoding = encoding;
    typed.data.group_by = "code";
    if (encoding == NumericEncoding::log) typed.columns.categorical = {"share", "count"};
    typed.columns.multi = {{"tags", '|'}};
    TrainConfig text = typed;
    text.run.out += "-text";
    text.columns.multi = {{"history", ','}, {"tags", '|'}};

    const Summary from_columns = train(typed, {columns_}, observer_, world());
    const Summary from_text = train(text, {file}, observer_, world());
    EXPECT_EQ(from_columns.model_digest, from_text.model_digest);
    EXPECT_GT(from_columns.evaluation.at(0).scores.auc, 0.7);
    EXPECT_EQ(from_columns.evaluation.at(0).scores.group_auc, from_text.evaluation.at(0).scores.group_auc);

    const std::vector<float> scores = score({.model = text.run.out}, file, observer_).scores;
    EXPECT_EQ(scores.size(), 3000);
    EXPECT_TRUE(score({.model = text.run.out}, columns_, observer_, world()).scores == scores);
    EXPECT_TRUE(score({.model = typed.run.out}, file, observer_, world()).scores == scores);
  }
}

TEST_F(Library, TrainsTwiceAndScoresInSilence) {
  TrainConfig config = config_for("first");
  config.training.schedule = ScheduleName::cosine;
  config.training.schedule_steps = 12;  // before the run ends, which draws a warning
  config.run.threads = 3;
  const int threads = thread_count();
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const Summary first = train(config, {columns_}, observer_, world());
  config.run.out = scratch_ / "second";
  const Summary second = train(config, {columns_}, observer_, world());
  const ScoreSummary scored = score({.model = config.run.out}, columns_, observer_, world());
  EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");

  EXPECT_TRUE(first.finished && scored.finished);
  EXPECT_EQ(first.model_digest, second.model_digest);
  EXPECT_GT(scored.evaluation.at(0).scores.auc, 0.7);
  EXPECT_THAT(observer_.warnings, testing::Contains(HasSubstr("cosine")));
  EXPECT_THAT(observer_.steps, testing::Contains(10));
  EXPECT_EQ(observer_.start.config.training.optimizer, RuleName::adagrad);
  EXPECT_EQ(thread_count(), threads);
  EXPECT_EQ(std::signal(SIGTERM, SIG_DFL), SIG_DFL);
}

TEST_F(Library, ABadSettingIsNamedAndTheNextCallWorks) {
  const auto refused = [&](const std::function<void(TrainConfig&)>& spoil, const std::string& words) {
    TrainConfig config = config_for("run");
    spoil(config);
    EXPECT_THAT(
        [&] { train(config, {columns_}, observer_, world()); },
        testing::ThrowsMessage<InputError>(testing::AllOf(HasSubstr(words), testing::Not(HasSubstr("--")))));
  };
  refused([](TrainConfig& config) { config.model.dim = 0; }, "`dim` must be at least 1");
  refused([](TrainConfig& config) { config.training.lr = NAN; }, "`lr`");
  refused([](TrainConfig& config) { config.model.architecture = "fn"; }, "`model`");
  refused([](TrainConfig& config) { config.model.rows = 5; }, "`rows` needs `tables = sharded`");
  refused([](TrainConfig& config) { config.columns.ignore = {"`prise`"}; },
          "`ignore`: there is no column '`prise`'");
  refused([](TrainConfig& config) { config.columns.numeric = {"site"}; }, "pass `categorical = site`");
  refused([](TrainConfig& config) { config.columns.categorical = {"history"}; }, "is a list");
  refused([](TrainConfig& config) { config.growth.max_keys = 3; }, "raise `max_keys`");
  EXPECT_THAT([&] { score({.model = scratch_ / "run", .threads = 0}, columns_, observer_, world()); },
              FailsWith<InputError>("`threads`"));
  EXPECT_TRUE(train(config_for("good"), {columns_}, observer_, world()).finished);
}

TEST_F(Library, AStoppedRunResumesWithItsSettingsAndOnlyOnItsData) {
  TrainConfig config = config_for("unbroken");
  config.model.dim = 5;
  const Summary unbroken = train(config, {columns_}, observer_, world());
  config.run.out = scratch_ / "stopped";
  observer_.stops_at = 7;
  config.run.log_every = 1;
  const Summary stopped = train(config, {columns_}, observer_, world());
  EXPECT_FALSE(stopped.finished);
  EXPECT_EQ(stopped.steps, 7);

  observer_.stops_at = -1;
  TrainConfig resumed{.run = {.out = config.run.out, .resume = true}};
  EXPECT_THAT([&] { train(resumed, {Dataset::columns(Table(3000, 2).columns)}, observer_, world()); },
              FailsWith<InputError>("`train`", "differs"));
  EXPECT_THAT([&] { train(resumed, {}, observer_, world()); }, FailsWith<InputError>("`train` is needed"));
  // The default, but chosen.
  TrainConfig other = resumed;
  other.model.dim = 16;
  EXPECT_THAT([&] { train(other, {columns_}, observer_, world()); },
              FailsWith<InputError>("`dim` is 16 now, but was 5"));
  EXPECT_EQ(train(resumed, {columns_}, observer_, world()).model_digest, unbroken.model_digest);
  EXPECT_EQ(observer_.start.resumed_at, 7);
}

// Says stop from its n-th question on, and so can stop each phase of a run in turn.
struct Impatient : Observer {
  bool stop_requested() noexcept override { return ++asked > patience; }

  Index patience;
  Index asked = 0;

  explicit Impatient(Index questions) : patience(questions) {}
};

TEST_F(Library, AStopInAnyPhaseResumesToTheUnbrokenRun) {
  // Its bare carriage returns make the file one that has to be unpacked first.
  std::string text = "label,w,id\r";
  for (int row = 0; row < 200; ++row) text += fmt::format("{},1,a{}\r", row % 7 < 3 ? 1 : 0, row % 14);
  const Dataset file = as_file(text);
  TrainConfig config = config_for("unbroken");
  config.model.architecture = Architecture::lr;
  config.training.epochs.reset();
  config.training.batch_size = 100;
  config.training.lr = 50;
  config.validation.patience = 1;
  config.run.resume = true;
  const Summary unbroken = train(config, {file, file}, observer_, world());

  Index stops = 0;
  for (Index questions = 0;; questions += 2 * world().size() - 1) {
    config.run.out = scratch_ / std::to_string(questions);
    Impatient impatient(questions);
    if (train(config, {file, file}, impatient, world()).finished) break;
    ++stops;
    const Summary resumed =
        train({.run = {.out = config.run.out, .resume = true}}, {file, file}, observer_, world());
    ASSERT_EQ(resumed.model_digest, unbroken.model_digest) << questions;
    ASSERT_EQ(resumed.steps, unbroken.steps) << questions;
  }
  EXPECT_GT(stops, 5);
}

// Stored runs hold this number, and resume only if their table still gives it.
TEST_F(Library, ATableKeepsItsFingerprint) {
  const Dataset table = Dataset::columns({{" label", std::vector<Index>{1, 0}},
                                          {"price", std::vector<double>{0.5, 2}, {false, true}},
                                          {"item", std::vector<std::string>{" a\r\nb", "c"}},
                                          {"tags", std::vector<std::vector<std::string>>{{"x ", "y"}, {}}},
                                          {"photo", std::vector<std::vector<float>>{{1, 2}, {3, 4}}}});
  EXPECT_EQ(table.open(world(), {})->parts().front().fingerprint, 0x15063dc754601e41);
}

TEST_F(Library, RaggedTablesAreRefused) {
  const std::vector<Index> two{1, 0}, three{1, 0, 1};
  EXPECT_THAT([&] { Dataset::columns({{"a", two}, {"b", three}}); },
              FailsWith<InputError>("'b' has 3 rows", "'a' has 2"));
  EXPECT_THAT([&] { Dataset::columns({{"a", two, {true}}}); }, FailsWith<InputError>("is_null"));
  EXPECT_THAT([&] { Dataset::columns({{"a", two}, {"a", two}}); }, FailsWith<InputError>("two columns"));
  EXPECT_THAT([&] { Dataset::columns({}); }, FailsWith<InputError>("empty"));
  if (world().size() == 1) return;
  const Dataset own = Dataset::columns(Table(100, world().rank()).columns);
  EXPECT_THAT([&] { train(config_for("run"), {own}, observer_, world()); },
              FailsWith<InputError>("every rank needs all rows"));
}

}  // namespace
}  // namespace shardgrad::test
