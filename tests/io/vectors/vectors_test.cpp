#include "shardgrad/io/vectors.h"

#include "io/saving.h"

namespace shardgrad::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

std::string raw(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), static_cast<std::size_t>(tensor.byte_size())};
}

std::string npy(const std::string& type, const std::string& shape, const Tensor& values) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': {}, }}", type, shape);
  header.resize(117, ' ');
  return "\x93NUMPY\1\0\x76\0"s + header + "\n" + raw(values);
}

class Vectors : public testing::Test {
 protected:
  std::string file(const std::string& name, const std::string& bytes) const {
    return write_file(world(), scratch_ / name, bytes);
  }
  Variable fixed(const Shape& shape, DType dtype = DType::float32) const {
    return store_.variable("", shape, {.dtype = dtype, .partitioner = fixed_shards(7)});
  }
  // The manifest of a checkpoint is an HDF5 file like any other.
  std::string hdf5(const Tensor& values) const {
    const VariableStore source(world());
    source.variable("v", values.shape(), {.dtype = values.dtype(), .partitioner = fixed_shards(2)})
        .assign(values);
    save_checkpoint(source, scratch_ / "saved");
    return scratch_ / "saved/manifest.h5";
  }

  Scratch scratch_;
  VariableStore store_{world()};
};

TEST_F(Vectors, EveryFormatLoadsByRowAndByToken) {
  const std::vector<std::string> tokens = {"the",         "\"",          "route 66", "caf\xE9",
                                           "the\xC2\xA0", "windows 3.1", "7",        ". . ."};
  const Tensor values = counting({8, 3}, -9.75);
  std::string text, binary, list;
  for (Index i = 0; i < 8; ++i) {
    const float* row = values.data<float>() + 3 * i;
    text += fmt::format("{} {} {} {} \n", tokens[i], row[0], row[1], row[2]);
    binary += fmt::format("t{} {}{}", i, raw(values.rows(i, i + 1)), i < 4 ? "\n" : "");
    list += tokens[i] + "\r\n";
  }
  const std::string names = file("tokens", list);
  const auto key = [&](std::string_view token) -> Index {
    return token.size() == 2 ? token[1] - '0' : std::ranges::find(tokens, token) - tokens.begin();
  };
  const std::vector<std::pair<std::string, std::string>> files = {
      {file("glove", text), ""},
      {file("word2vec", "8 3\n" + text), ""},
      {file("binary", "8 3\n" + binary), ""},
      {file("npy", npy("<f4", "(8, 3)", values)), names},
      {hdf5(values.cast(DType::float64)), names}};
  for (const auto& [path, token_file] : files) {
    SCOPED_TRACE(path);
    EXPECT_EQ(vector_width(path, {}, world()), 3);
    for (const Variable& variable : {fixed({8, 3}), store_.variable("", {8, 3})}) {
      EXPECT_EQ(load_vectors(variable, path), 8);
      EXPECT_EQ(numbers(variable), numbers(values));
    }
    const DynamicVariable table = store_.dynamic_variable("", 3);
    EXPECT_EQ(load_vectors(table, path, {.tokens = token_file, .key = key}), 8);
    EXPECT_EQ(table.size(), 8);
    EXPECT_EQ(numbers(table.lookup(counting({8}, 0, DType::int64)).values), numbers(values));
  }
}

TEST_F(Vectors, LoadsByKeyAndTheLastOfATokenWins) {
  const DynamicVariable table = store_.dynamic_variable("table", 2);
  const Tensor keys = Tensor::of<Index>({INT64_MIN, -1, INT64_MAX});
  load_vectors(table, file("m.npy", npy("<f4", "(3, 2)", counting({3, 2}))),
               {.tokens = file("k.npy", npy("<i8", "(3,)", keys))});
  load_vectors(table, file("more", "-1 8.0 8.5\n-1 9.0 9.5\n"));
  EXPECT_EQ(table.size(), 3);
  EXPECT_THAT(numbers(table.lookup(keys).values), ElementsAre(0, 1, 9, 9.5, 4, 5));
}

TEST_F(Vectors, AMatrixOfManyPiecesLoadsAndInitializes) {
  const Tensor values = counting({2100, 300});
  const std::string path = file("m.npy", npy("<f4", "(2100, 300)", values));
  const Variable made = store_.variable(
      "made", {2100, 300}, {.initializer = init::from_file(path), .partitioner = fixed_shards(2)});
  EXPECT_TRUE(raw(made.to_tensor()) == raw(values));
  const DynamicVariable table = store_.dynamic_variable("table", 300, {.owner = 1});
  load_vectors(table, path);
  EXPECT_TRUE(raw(table.lookup(counting({2100}, 0, DType::int64)).values) == raw(values));
}

TEST_F(Vectors, AFileThatDoesNotFitIsRefusedWithTheNumbers) {
  const Variable variable = fixed({3, 2});
  const auto loading = [&](const std::string& bytes) {
    return [&, bytes] { load_vectors(variable, file("bad", bytes)); };
  };
  const auto refused = [](const auto&... words) { return FailsWith<InputError>(words...); };
  const std::string row = "t " + raw(counting({2}, 1));
  EXPECT_THAT(loading("a 1.0 2.0 3.0\n"), refused("width 3", "width 2"));
  EXPECT_THAT(loading("a 1.0 2.0\nb 1.0 2.0\n"), refused("2 vectors", "3 rows"));
  EXPECT_THAT(loading("3 2\na 1.0 2.0\n"), refused("promises 3", "holds 1"));
  EXPECT_THAT(loading("3 2\n" + row + row + row.substr(0, 9)), refused("promises 3", "holds 2"));
  EXPECT_THAT(loading("3 2\n" + row + row + row + row), refused("promises 3", "holds 4"));
  for (const std::string line : {"c 1.0", "c 1.0 2.0 3.0", "c 1.0 nan", "c 1.0 1e39"})
    EXPECT_THAT(loading("a 1.0 2.0\nb 1.0 2.0\n" + line), refused("line 3", "2 finite numbers")) << line;
  EXPECT_THAT(loading(npy("<f4", "(3, 2)", counting({5}))), refused("needs 152 bytes", "has 148"));
  EXPECT_THAT(loading(npy("<f4", "(3, 2)", Tensor::full({6}, NAN))), refused("not finite"));
  EXPECT_THAT(loading(npy("<c8", "(3, 2)", counting({12}))), refused("<c8"));
  EXPECT_THAT(loading(""), refused("no vectors", "is empty"));
  EXPECT_THAT(loading("a,1.0,2.0"), refused("starts with 'a,1.0,2.0'"));

  const DynamicVariable table = store_.dynamic_variable("table", 2);
  const std::string matrix = file("m.npy", npy("<f4", "(3, 2)", counting({6})));
  const auto by_tokens = [&](const std::string& bytes) {
    return [&, bytes] { load_vectors(table, matrix, {.tokens = file("t", bytes)}); };
  };
  EXPECT_THAT(by_tokens("1\n2\n"), refused("3 vectors", "2 tokens"));
  EXPECT_THAT(by_tokens("1\n2\nx\n"), refused("not an integer"));
  EXPECT_THAT(by_tokens(npy("<f4", "(3,)", counting({3}, 0.5))), refused("does not fit int64"));
}

TEST_F(Vectors, WhatHdf5WouldSilentlyAlterIsRefused) {
  const std::string path = hdf5(counting({4, 2}, 0x1p40, DType::int64));
  EXPECT_THAT([&] { load_vectors(fixed({4, 2}, DType::int32), path); },
              FailsWith<InputError>("does not fit int32"));
  const std::string part = names_in(scratch_ / "saved").back();
  file("saved/" + part, read_file(scratch_ / "saved" / part).substr(0, 1000));
  EXPECT_THAT([&] { load_vectors(fixed({4, 2}), path); }, FailsWith<InputError>(part));
}

}  // namespace
}  // namespace shardgrad::test
