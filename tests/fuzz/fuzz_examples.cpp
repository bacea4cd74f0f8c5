// CSV, Criteo, libsvm and libffm, from detection and inference to parsed rows. The first byte chooses flags.

#include <cmath>

#include "fuzzing.h"
#include "shardgrad/io/encode/encoder.h"
#include "shardgrad/io/schema/inference.h"
#include "shardgrad/io/sources/text/text_source.h"

namespace shardgrad::detail {

void fuzz(std::string_view bytes) {
  if (bytes.empty()) return;
  const auto chosen = [flags = bytes[0]](int bit) { return (flags >> bit & 1) != 0; };
  ColumnOptions options{.targets = {{}},
                        .encoding = chosen(0) ? NumericEncoding::log : NumericEncoding::both};
  if (chosen(1)) options.targets[0] = {"c1", Task::binary, {"1", "a"}};
  if (chosen(2)) options.lists = {{"c2", '|'}};
  if (chosen(3)) options.weight = "c3";
  if (chosen(4)) options.targets[0].task = Task::regression;
  ReadHints hints = options.hints();
  hints.keeps_empty_rows = chosen(5);
  if (chosen(6)) hints.layout.header = chosen(7) ? YesNo::yes : YesNo::no;

  const TextSource data({}, {as_file(bytes.substr(1))}, hints);
  RowBuffer all, one;
  const RowRange everything{0, data.size()}, last{data.size() - 1, data.size()};
  try {
    data.read({&everything, 1}, all);
    data.read({&last, 1}, one);
  } catch (const InputError& error) {
    require(false, error.what());
  }
  require(one.rows.at(0).view() == all.rows.back().view(), "a record is the same however it is reached");

  const DataSchema schema = infer_schema(RowSample(data), options);
  EncoderOptions parsing{.labels = chosen(5) ? Labels::optional : Labels::required};
  if (chosen(5)) parsing.copy = {schema.targets[0].column};
  const Examples examples = Encoder(schema, data, parsing).encode(all.rows);
  require(examples.size + std::ssize(examples.bad) == data.size(), "each record is an example or a bad row");
  require(examples.lists.bags() == examples.size * std::ssize(Inputs(schema).lists), "each list has its bag");
  for (const Tensor& values : {examples.dense, examples.list_weights, examples.targets[0]})
    require(std::ranges::all_of(values.span<float>(), [](float x) { return std::isfinite(x); }),
            "values are finite");
}

}  // namespace shardgrad::detail
