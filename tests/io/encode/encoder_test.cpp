// Parsed values, against the values from which the text was made.

#include "shardgrad/io/encode/encoder.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cmath>
#include <random>

#include "io/sources/data_file.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/feature_key.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::test {
namespace {

using namespace detail;
using testing::ElementsAre;
using Keys = std::vector<Index>;

// The documented hash, without the product's code.
Index key(std::string_view field, std::string_view token) {
  return static_cast<Index>(
      XXH3_64bits_withSeed(token.data(), token.size(), XXH3_64bits(field.data(), field.size())));
}

float log_of(double x) { return static_cast<float>(x < 0 ? -std::log(1 - x) : std::log(1 + x)); }

struct Parsed {
  explicit Parsed(const std::string& text, ColumnOptions options = {.encoding = NumericEncoding::log}) {
    if (options.targets.empty()) options.targets.emplace_back();
    const TextSource data = source_of({text}, options.hints());
    schema = infer_schema(RowSample(data), options);
    parse(data);
  }

  void parse(const Source& data) {
    rows = Encoder(schema, data).encode(rows_of(data, {0, data.size()}).rows);
  }

  template <class T>
  static std::vector<T> column(const Tensor& matrix, const std::vector<std::string>& names,
                               const std::string& name) {
    std::vector<T> values;
    const Index at = std::ranges::find(names, name) - names.begin();
    for (Index i = at; at < std::ssize(names) && i < matrix.size(); i += std::ssize(names))
      values.push_back(matrix.data<T>()[i]);
    return values;
  }
  Keys keys(const std::string& field) const { return column<Index>(rows.keys, Inputs(schema).fields, field); }
  std::vector<float> dense(const std::string& name) const {
    return column<float>(rows.dense, Inputs(schema).dense, name);
  }
  std::vector<float> labels() const { return rows.targets[0].to_vector<float>(); }

  DataSchema schema;
  Examples rows;
};

TEST(Encoder, ReadsRandomCellsInEveryDialect) {
  std::mt19937 random(1);
  for (const char separator : {',', '\t', ';', '|'}) {
    // Half the rows need no quotes, and take the parser's fast way.
    const std::vector<std::string> alphabets = {"abe019.-", "ab7 ,;|\t\n\"'\\\xC3\xA9"};
    std::string text = fmt::format("Token{0}amount{0}count{0}label\n", separator);
    Keys tokens, counts;
    std::vector<float> amounts, labels;
    for (int row = 0; row < 500; ++row) {
      const std::string& alphabet = alphabets[row % 2];
      std::string token(random() % 20, 'x'), cell;
      for (std::size_t i = 1; i + 1 < token.size(); ++i) token[i] = alphabet[random() % alphabet.size()];
      for (const char c : token) cell.append(c == '"' ? 2 : 1, c);
      const double amount = (static_cast<double>(random() % 2'000'000) - 1e6) / 64;
      std::string number = fmt::format("{}", amount);
      if (separator == ';') std::ranges::replace(number, '.', ',');
      const std::string count = std::to_string(random() >> random() % 32);
      text += fmt::format("{1}{2}{1}{0}{3}{0}{4}{0}{5}\n", separator, row % 2 == 1 ? "\"" : "", cell, number,
                          count, row % 3 == 0);
      tokens.push_back(key("token", token));
      counts.push_back(key("count", count));
      amounts.insert(amounts.end(), {log_of(amount), log_of(std::stod(count))});
      labels.push_back(row % 3 == 0 ? 1 : 0);
    }
    const Parsed parsed(
        text, {.roles = {{Role::categorical, "categorical", {"token"}}}, .encoding = NumericEncoding::log});
    EXPECT_EQ(parsed.keys("token"), tokens);
    EXPECT_EQ(parsed.keys("count"), counts);
    EXPECT_THAT(parsed.rows.dense.to_vector<float>(), testing::Pointwise(testing::FloatEq(), amounts));
    EXPECT_EQ(parsed.labels(), labels);
  }
}

TEST(Encoder, KeepsIdsAsBytes) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"3e814130", "3e814130"},
      {"007", "007"},
      {"7", "7"},
      {"7.0", "7"},
      {"12345.0", "12345"},
      {"-12.0", "-12"},
      {"abc.0", "abc.0"},
      {"123.5", "123.5"},
      {"1e3", "1e3"},
      {"", ""},
      {"NA", "NA"},
      {"5\" nail", "5\" nail"},
      {"10000169349117863715", "10000169349117863715"},
      {"10000169349117863716", "10000169349117863716"}};
  std::string text = "label,id\n";
  Keys expected;
  for (const auto& [cell, token] : cases) {
    text += fmt::format("{},{}\n", expected.size() % 2, cell);
    expected.push_back(key("id", token));
    EXPECT_EQ(feature_key("ID", cell), expected.back());
  }
  EXPECT_EQ(Parsed(text).keys("id"), expected);
}

TEST(Encoder, ReadsCriteoByPosition) {
  std::string text;
  for (int row = 0; row < 2; ++row) {
    text += std::to_string(row);
    for (int i = 1; i <= 13; ++i) text += row == 0 ? fmt::format("\t{}", 500 * i) : i == 2 ? "\t-1" : "\t";
    for (int c = 1; c <= 26; ++c) text += row == 0 ? fmt::format("\t3e8141{:02}", c) : "\t";
    text += "\n";
  }
  const Parsed parsed(text);
  EXPECT_THAT(parsed.labels(), ElementsAre(0, 1));
  for (int i = 1; i <= 13; ++i)
    EXPECT_THAT(parsed.dense(fmt::format("i{}", i)), ElementsAre(log_of(500 * i), log_of(i == 2 ? -1 : 0)));
  for (int c = 1; c <= 26; ++c) {
    const std::string field = fmt::format("c{}", c);
    EXPECT_THAT(parsed.keys(field), ElementsAre(key(field, fmt::format("3e8141{:02}", c)), key(field, "")));
  }
}

TEST(Encoder, WarnsOfThousandsSeparatorsInLaterData) {
  const Parsed parsed("label,count\n0,12\n1,1234\n");
  std::vector<std::string> warnings;
  const WarningHandler before =
      set_warning_handler([&](std::string_view text) { warnings.emplace_back(text); });
  for (const char* text :
       {"count,x\n12,a\n7,a\n1.234,a\n2.500,a\n", "count,x\n12,a\n7,a\n1.234,a\n2.5,a\n3.125,a\n"})
    check_numbers_and_ids(RowSample(source_of({text})), parsed.schema);
  set_warning_handler(before);
  EXPECT_THAT(warnings, ElementsAre(testing::HasSubstr("'1.234' could be a fraction or thousands")));
}

TEST(Encoder, BucketsAndStandardisesAmounts) {
  // The cube root of the row count gives ten buckets.
  std::string text = "label,x\n0,NA\n1,\n";
  for (int i = 0; i < 1000; ++i) text += fmt::format("{},{}.5\n", i % 2, i);
  const Parsed parsed(text, {.encoding = NumericEncoding::both});
  Keys buckets(2, key("x#bucket", ""));
  double mean = 0, variance = 0;
  for (int i = 0; i < 1000; ++i) {
    buckets.push_back(key("x#bucket", std::to_string((i - 1) / 100)));
    mean += std::log(i + 1.5) / 1000;
  }
  for (int i = 0; i < 1000; ++i) variance += std::pow(std::log(i + 1.5) - mean, 2) / 1000;
  std::vector<double> standard(2);
  for (int i = 0; i < 1000; ++i) standard.push_back((std::log(i + 1.5) - mean) / std::sqrt(variance));
  EXPECT_EQ(parsed.keys("x#bucket"), buckets);
  EXPECT_THAT(parsed.dense("x"), testing::Pointwise(testing::DoubleNear(1e-5), standard));
}

TEST(Encoder, PoolsListsAndLeavesBadRowsOut) {
  const Parsed parsed("y,w,tags\n1,2.5,a|b| c |7.0\n0,-1,z\n0,0,\n1,1,['a'|'b']\n0,1,[a]|[b]\n",
                      {.weight = "w", .lists = {{"tags", '|'}}});
  Keys expected;
  for (const char* token : {"a", "b", "c", "7", "a", "b", "[a]", "[b]"})
    expected.push_back(key("tags", token));
  EXPECT_EQ(parsed.rows.lists.ids.to_vector<Index>(), expected);
  EXPECT_THAT(parsed.rows.lists.splits, ElementsAre(0, 4, 4, 6, 8));
  EXPECT_THAT(parsed.rows.list_weights.to_vector<float>(),
              ElementsAre(0.25, 0.25, 0.25, 0.25, 0.5, 0.5, 0.5, 0.5));
  EXPECT_THAT(parsed.rows.weights.to_vector<float>(), ElementsAre(2.5, 0, 1, 1));
  EXPECT_THAT(parsed.labels(), ElementsAre(1, 0, 1, 0));
  ASSERT_EQ(parsed.rows.bad.size(), 1);
  EXPECT_EQ(parsed.rows.bad[0].row.number, 1);
}

TEST(Encoder, ReadsLibsvmAsABagOrAsColumns) {
  const Parsed bag("+1 qid:4 3:0.5 70:1 # why\n-1\n-1 4:-2e0\n");
  EXPECT_THAT(bag.labels(), ElementsAre(1, 0, 0));
  EXPECT_THAT(bag.rows.lists.splits, ElementsAre(0, 2, 2, 3));
  EXPECT_THAT(
      bag.rows.lists.ids.to_vector<Index>(),
      testing::UnorderedElementsAre(key("features", "3"), key("features", "70"), key("features", "4")));
  EXPECT_THAT(bag.rows.list_weights.to_vector<float>(), testing::UnorderedElementsAre(0.5, 1, -2));

  Parsed columns("1 1:0.5 2000:7\n0 2000:8 1:1.5\n");
  EXPECT_THAT(columns.dense("f1"), ElementsAre(log_of(0.5), log_of(1.5)));
  EXPECT_THAT(columns.keys("f2000"), ElementsAre(key("f2000", "7"), key("f2000", "8")));
  columns.parse(source_of({"1 1:3\n1 2000:9\n"}));
  EXPECT_THAT(columns.rows.dense.to_vector<float>(), ElementsAre(log_of(3), 0, 0, log_of(9)));
}

TEST(Encoder, GivesALibsvmIndexOneKeyAtAnyPosition) {
  Parsed parsed("1 1:1 5:1\n0 2:1 6:1\n");
  EXPECT_THAT(Inputs(parsed.schema).lists, ElementsAre("f1", "f2", "other"));
  parsed.parse(source_of({"1 5:1\n0 1:1 5:1 6:1\n"}));
  EXPECT_THAT(parsed.rows.lists.splits, ElementsAre(0, 0, 1, 1, 2, 4, 4));
  EXPECT_THAT(parsed.rows.lists.ids.to_vector<Index>(),
              testing::UnorderedElementsAre(key("features", "5"), key("features", "1"), key("features", "5"),
                                            key("features", "6")));
}

TEST(Encoder, SortsLibffmEntriesIntoFields) {
  const Parsed parsed("1 10:7:1 2:7:0.5 10:8:2\n0 2:9:3\n");
  EXPECT_THAT(Inputs(parsed.schema).lists, ElementsAre("f2", "f10", "other"));
  EXPECT_THAT(parsed.rows.lists.splits, ElementsAre(0, 1, 3, 3, 4, 4, 4));
  EXPECT_THAT(parsed.rows.lists.ids.to_vector<Index>(),
              ElementsAre(key("f2", "7"), key("f10", "7"), key("f10", "8"), key("f2", "9")));
  EXPECT_THAT(parsed.rows.list_weights.to_vector<float>(), ElementsAre(0.5, 1, 2, 3));
}

}  // namespace
}  // namespace shardgrad::test
