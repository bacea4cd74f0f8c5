#include "shardgrad/io/sources/text/layout.h"

#include "support/harness.h"

namespace shardgrad::test {
namespace {

using namespace detail;
using testing::ElementsAre;
using testing::IsEmpty;

Layout layout_of(const std::string& text, const ReadHints& hints = {}) {
  const File file = File::in_memory();
  file.write(0, text);
  return detect_layout(file, "data", hints);
}

std::string repeated(const std::string& text, int times) { return joined(std::vector(times, text), ""); }

TEST(Layout, FindsTheSeparatorAndTheHeader) {
  for (const std::string separator : {",", ";", "\t", "|", "\x01", "::", " "}) {
    const std::string header = fmt::format("label{0}price{0}item\n", separator);
    const std::string rows = fmt::format("1{0}2.5{0}a\n0{0}7{0}b\n", separator);
    const Layout named = layout_of(header + rows), bare = layout_of(rows);
    EXPECT_EQ(named.dialect.separator, separator);
    EXPECT_THAT(named.names, ElementsAre("label", "price", "item"));
    EXPECT_EQ(named.data_offset, header.size());
    EXPECT_EQ(bare.width, 3);
    EXPECT_THAT(bare.names, IsEmpty());
  }
}

TEST(Layout, SkipsWhatStandsAboveTheHeader) {
  const std::string header = "label;price\r\n", rows = "1;2,5\r\n0;7,25\r\n";
  for (const std::string above : {"\xEF\xBB\xBF", "sep=;\r\n", "Clicks by day\r\n\r\n# exported today\r\n"}) {
    const Layout layout = layout_of(above + header + rows);
    EXPECT_THAT(layout.names, ElementsAre("label", "price"));
    EXPECT_EQ(layout.data_offset, above.size() + header.size());
  }
}

TEST(Layout, FollowsWhatTheUserSays) {
  const std::string text = "a,b;c\n1,2;3\n";
  EXPECT_THAT(layout_of(text, {.layout = {.separator = Separator{","}}}).names, ElementsAre("a", "b;c"));
  EXPECT_THAT(layout_of(text, {.layout = {.separator = Separator{";"}}}).names, ElementsAre("a,b", "c"));
  EXPECT_THAT(layout_of(text, {.layout = {.header = YesNo::no}}).names, IsEmpty());
}

TEST(Layout, PadsRowsOnlyWhereManyHaveLostTheirTabs) {
  const std::string full = repeated("1\t2\ta\tb\n", 20), stripped = "0\t3\n";
  EXPECT_TRUE(layout_of(full + repeated(stripped, 5)).dialect.pads_rows);
  EXPECT_FALSE(layout_of(full + stripped).dialect.pads_rows);
}

TEST(Layout, TellsTheFormats) {
  EXPECT_EQ(layout_of("1 3:0.5 70:1\n0 4:1\n").format, FileFormat::libsvm);
  EXPECT_EQ(layout_of("1 0:3:0.5 1:70:1\n0 0:4:1\n").format, FileFormat::libffm);
  EXPECT_EQ(layout_of(repeated("1" + repeated("\t5", 13) + repeated("\t3e814130", 26) + "\n", 2)).format,
            FileFormat::criteo);
  EXPECT_EQ(layout_of("1,14:05\n0,15:30\n").format, FileFormat::csv);
}

TEST(Layout, TellsLabelWeightsFromEntries) {
  const std::string pairs = "1:2 5:7\n0:2 5:7\n";
  const auto scoring = [](YesNo had_weights) {
    return ReadHints{.earlier = {.label_weights = had_weights}, .needs_labels = false};
  };
  EXPECT_TRUE(layout_of(pairs).has_label_weights);
  EXPECT_TRUE(layout_of(pairs, scoring(YesNo::yes)).has_label_weights);
  EXPECT_TRUE(layout_of("-1:2 5:7\n", scoring(YesNo::no)).has_label_weights);
  EXPECT_FALSE(layout_of("3:2 5:7\n", scoring(YesNo::yes)).has_label_weights);
  EXPECT_FALSE(layout_of("1:1 5:1\n0:1 5:1\n", scoring(YesNo::no)).has_label_weights);
  EXPECT_FALSE(layout_of(pairs, {.layout = {.label_weights = YesNo::no}}).has_label_weights);
  EXPECT_THAT([&] { layout_of(pairs, scoring(YesNo::no)); }, FailsWith<InputError>("label_weights"));
}

TEST(Layout, NamesWhatItRefuses) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a,b\n1,2,3\n4,5,6\n7,8,9\n", "the header has 2 names, but the rows have 3 cells"},
      {"a,A\n1,2\n", "both called 'A'"},
      {"{\"a\": 1}\n", "JSON"},
      {"1 |user a b:2\n", "Vowpal Wabbit"},
      {std::string("a\0,\0b\0", 6), "UTF-16 with a byte-order mark"}};
  for (const auto& each : cases)
    EXPECT_THAT([&] { layout_of(each.first); }, FailsWith<InputError>(each.second));
}

}  // namespace
}  // namespace shardgrad::test
