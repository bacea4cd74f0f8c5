#include "shardgrad/apps/ctr/predictor.h"

#include "io/saving.h"

namespace shardgrad::test {
namespace {

class Predicting : public testing::Test {
 protected:
  // Trains on `data`, and returns what predict_ctr makes of it.
  std::vector<float> train_and_predict(const std::string& data) const {
    const std::string input = write_file({}, scratch_ / "data", data), run = scratch_ / "run",
                      output = scratch_ / "scores";
    const std::string command = fmt::format(
        "'{0}/train_ctr' --train '{1}' --out '{2}' --steps 5 --batch-size 64 --lr 0.1 --dim 4 --hidden 8 "
        ">/dev/null && "
        "'{0}/predict_ctr' --model '{2}' --input '{1}' --output '{3}'",
        SHARDGRAD_APPS_DIR, input, run, output);
    EXPECT_EQ(std::system(command.c_str()), 0);
    std::ifstream scores(output);
    return {std::istream_iterator<float>(scores), {}};
  }

  Scratch scratch_;
};

TEST_F(Predicting, CellsGiveTheBitsOfPredictCtr) {
  std::string data = "label,price,item\n";
  std::vector<std::vector<std::string>> rows;
  for (int i = 0; i < 5000; ++i) {
    const std::string price = i % 9 == 0 ? "" : fmt::format("{}.5", i % 40);
    data += fmt::format("{},{},\"a,\"\"{}\"\n", i % 7 < 2 ? 1 : 0, price, i % 21);
    rows.push_back({fmt::format("a,\"{}", i % 21), "spare", price});
  }
  const std::vector<float> expected = train_and_predict(data);
  ASSERT_EQ(expected.size(), rows.size());
  ASSERT_NE(expected[0], expected[3]);

  ctr::Predictor predictor(scratch_ / "run");
  const std::vector<std::string> columns = {"Item", "other", "price"};
  EXPECT_TRUE(predictor.score(columns, rows) == expected);
  EXPECT_THAT([&] { predictor.score(columns, {rows[0], {"a", "b", "dear"}}); },
              FailsWith<InputError>("row 2", "price", "dear"));
  EXPECT_THAT([&] { predictor.score(columns, {{"a"}}); }, FailsWith<InputError>("row 1"));
  EXPECT_THAT([&] { predictor.score({"item"}, {{"a"}}); }, FailsWith<InputError>("no column", "price"));
  EXPECT_THAT([&] { predictor.score_lines({"1 3:1"}); }, FailsWith<InputError>("by column"));
  EXPECT_THAT(predictor.score(columns, {}), testing::IsEmpty());
  EXPECT_THAT(predictor.score(columns, {rows[17]}), testing::ElementsAre(expected[17]));
  // An unseen id gains no row, so it scores as any other unseen one does.
  EXPECT_EQ(predictor.score(columns, {{"new", "", "1"}}), predictor.score(columns, {{"newer", "", "1"}}));
}

TEST_F(Predicting, SoDoSparseLines) {
  std::string data;
  std::vector<std::string> lines;
  for (int i = 0; i < 300; ++i)
    data +=
        lines.emplace_back(fmt::format("{} 0:{}:1 1:{}:0.5", i % 3 == 0 ? 1 : 0, i % 6, 10 + i % 5)) + "\n";
  const std::vector<float> expected = train_and_predict(data);
  ASSERT_EQ(expected.size(), lines.size());
  EXPECT_EQ(ctr::Predictor(scratch_ / "run/model").score_lines(lines), expected);
  EXPECT_THAT([&] { ctr::Predictor(scratch_ / "none").score_lines(lines); },
              FailsWith<InputError>("no checkpoint or model"));
}

}  // namespace
}  // namespace shardgrad::test
