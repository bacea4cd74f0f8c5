"""Parquet as pandas, polars, DuckDB and Spark write it, against the same rows as CSV."""

import datetime
import decimal
import os
import random
import unittest

import numpy as np

from mixed_table import make_table, pandas_frame, write_csv
from programs import ProgramTest, make_clicks, run, train
from taste_log import LogTest, fit, recommend, row_of, write_rows

HAS_PARQUET = os.environ.get("SHARDGRAD_HAS_PARQUET") in ("1", "TRUE")
QUICK = ["--hidden", 8, "--dim", 4, "--batch-size", 256, "--block-size", 64]
if HAS_PARQUET:
    import duckdb
    import polars
    import pyarrow as pa
    import pyarrow.parquet as pq


@unittest.skipIf(HAS_PARQUET, "this build has Parquet")
class WithoutTheLibrary(ProgramTest):
    def test_it_says_how_to_get_it(self):
        (self.folder / "data.parquet").write_bytes(b"PAR1\x15\x04\0PAR1")
        self.assert_refused("train_ctr", "--train", self.folder / "data.parquet", ranks=2,
                            words=["data.parquet", "quickstart.sh --conda"])
        clicks = make_clicks(self.folder / "clicks.csv", 500)
        train("--train", clicks, "--steps", 1, "--out", self.folder / "run")
        self.assert_refused("predict_ctr", "--model", self.folder / "run", "--input", clicks, "--output",
                            self.folder / "scores.parquet", words=["quickstart.sh --conda"])
        self.assertEqual(list(self.folder.glob("*scores*")), [])


@unittest.skipUnless(HAS_PARQUET, "this build has no Parquet")
class Parquet(ProgramTest):
    def setUp(self):
        super().setUp()
        self.table = make_table()
        self.arrow = pa.table(self.table)
        self.csv = write_csv(self.table, self.folder / "table.csv")
        self.out = self.folder / "run"
        self.digest = self.digest_of(self.csv, "--multi", "tags=,", "--vector", "vector", "--out", self.out)

    def digest_of(self, path, *flags, **options):
        return train("--train", path, "--epochs", 2, *QUICK, *flags, **options)["model_digest"]

    def scores(self, path, **options):
        return run("predict_ctr", "--model", self.out, "--input", path, **options).stdout

    def write(self, name, table=None, **options):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(self.arrow if table is None else table, self.folder / name, **options)
        return self.folder / name

    def test_a_side_table_gives_the_scores_of_its_csv(self):
        side = {"row": list(range(3000))} | {name: self.table[name] for name in self.table if name != "clicked"}
        log = write_csv({"clicked": self.table["clicked"], "row": side["row"]}, self.folder / "log.csv")
        scores = []
        for path, flags in [(write_csv(side, self.folder / "side.csv"), ["--multi", "tags=,", "--vector", "vector"]),
                            (self.write("side.parquet", pa.table(side)), [])]:
            self.out = self.folder / path.suffix[1:]
            self.digest_of(log, "--join", f"row={path}", *flags, "--out", self.out, ranks=2)
            scores.append(self.scores(log))
        self.assertEqual(*scores)

    def test_every_writer_gives_the_digest_and_scores_of_the_csv(self):
        frame = pandas_frame(self.table)
        frame.set_axis(np.random.default_rng(0).permutation(len(frame))).to_parquet(self.folder / "pandas.parquet")
        polars.DataFrame(self.table).write_parquet(self.folder / "polars.parquet", row_group_size=700)
        duckdb.from_arrow(self.arrow).write_parquet(str(self.folder / "duckdb.parquet"))
        self.write("plain.parquet", use_dictionary=False, compression="gzip", data_page_version="2.0",
                   row_group_size=101, data_page_size=200)
        # As Spark's folder: old timestamps, decimals as integers, an empty part, and another order of columns.
        spark = {"use_deprecated_int96_timestamps": True, "store_decimal_as_integer": True, "store_schema": False}
        self.write("spark.parquet/part-0.snappy.parquet", self.arrow.slice(0, 0), **spark)
        self.write("spark.parquet/part-9.snappy.parquet", self.arrow.slice(0, 1003), **spark)
        self.write("spark.parquet/part-10.snappy.parquet", self.arrow.slice(1003).select(list(self.table)[::-1]),
                   **spark)
        (self.folder / "spark.parquet/_SUCCESS").touch()
        expected = self.scores(self.csv)
        for ranks, name in enumerate(["pandas", "polars", "duckdb", "plain", "spark"]):
            with self.subTest(name):
                path = self.folder / f"{name}.parquet"
                self.assertEqual(self.digest_of(path, "--threads", 2, ranks=ranks % 3 + 1), self.digest)
                self.assertEqual(self.scores(path, ranks=2), expected)

    def test_plain_texts_and_integers_come_through_in_every_encoding(self):
        rng = random.Random(0)
        texts = [None, "a", "8 letter", "sixteen letters.", "seventeen letters", "x" * 300, "né ici"]
        integers = [None, 0, 9, 10, 9999, 10000, -1, 2**31 - 1, -2**31]
        columns = {"text": rng.choices(texts, k=3000), "narrow": rng.choices(integers, k=3000),
                   "wide": rng.choices([*integers, 2**63 - 1, -2**63], k=3000), "full": list(range(3000))}
        # Texts that may need tidying are rare, since one of them sends its neighbours down the slow path too.
        columns["text"][1400] = "é"
        columns["text"][700], columns["text"][2000] = " outer spaces ", "two\r\nlines"
        schema = pa.schema([("text", pa.string()), ("narrow", pa.int32()), ("wide", pa.int64()),
                            pa.field("full", pa.int64(), nullable=False), *self.arrow.schema])
        table = pa.table(columns | self.table, schema)
        delta = {"text": "DELTA_BYTE_ARRAY", "narrow": "DELTA_BINARY_PACKED", "wide": "BYTE_STREAM_SPLIT"}
        for options in ({}, {"dictionary_pagesize_limit": 100}, {"use_dictionary": False, "column_encoding": delta}):
            with self.subTest(options):
                path = self.write("flat.parquet", table, data_page_size=200, write_batch_size=77, **options)
                output = self.folder / "scores.parquet"
                run("predict_ctr", "--model", self.out, "--input", path, "--copy", ",".join(columns),
                    "--output", output)
                self.assertEqual(pq.read_table(output, columns=list(columns)).to_pydict(), columns)

    def test_a_resume_keeps_the_bits_and_notices_other_values(self):
        plain = {"compression": "none", "row_group_size": 500, "write_statistics": False}
        path = self.write("data.parquet", **plain)
        out = ["--out", self.folder / "resumed"]
        train("--train", path, "--steps", 5, *QUICK, *out, "--group-by", "day", ranks=3)
        # The footer stays the same.
        prices = list(self.table["price"])
        first, second = [row for row, price in enumerate(prices) if price is not None][:2]
        prices[first], prices[second] = prices[second], prices[first]
        self.write("data.parquet", pa.table(self.table | {"price": prices}), **plain)
        self.assert_refused("train_ctr", *out, "--resume", words=["column 'price' differs"])
        self.write("data.parquet", **plain)
        self.assertEqual(train(*out, "--resume", "--epochs", 2, ranks=2)["model_digest"], self.digest)

    def test_folders_give_their_columns(self):
        table = self.table | {"site": sorted(random.Random(0).choices(["a b", "c/d", "e"], k=3000))}
        pq.write_to_dataset(pa.table(table), self.folder / "sites", partition_cols=["site"])
        as_text = write_csv(table, self.folder / "sites.csv")
        expected = self.digest_of(as_text, "--multi", "tags=,", "--vector", "vector")
        self.assertEqual(self.digest_of(self.folder / "sites", "--categorical", "site", ranks=2), expected)
        self.assertIn("--categorical site", run("train_ctr", "--train", self.folder / "sites", "--steps", 1).stderr)

    def test_columns_that_are_not_in_use_are_not_read(self):
        more = {"notes": [f"note {row}" for row in range(3000)], "nested": [{"a": 1}] * 3000}
        path = self.write("wide.parquet", pa.table(more | self.table))
        chunk = pq.read_metadata(path).row_group(0).column(0)
        with path.open("r+b") as file:
            file.seek(chunk.dictionary_page_offset)
            file.write(b"\xff" * chunk.total_compressed_size)
        self.assertEqual(self.digest_of(path, "--ignore", "notes,nested"), self.digest)
        self.assertEqual(self.scores(path), self.scores(self.csv))
        self.assert_refused("train_ctr", "--train", path, "--ignore", "nested",
                            words=["wide.parquet", "damaged"], ranks=2)
        self.assert_refused("train_ctr", "--train", path, "--ignore", "notes",
                            words=["'nested'", "structs", "--ignore"])
        self.assert_refused("predict_ctr", "--model", self.out, "--input", path, "--copy", "nested",
                            words=["'nested'", "--copy"])

    def test_damage_is_named(self):
        path = self.write("good.parquet", write_page_checksum=True, row_group_size=1000)
        whole = path.read_bytes()
        flipped = bytearray(whole)
        flipped[pq.read_metadata(path).row_group(1).column(2).dictionary_page_offset + 500] ^= 1
        bad_footer = whole[:-20] + b"x" * 16 + b"PAR1"
        for contents in (whole[:len(whole) // 2], whole[:100] + whole[200:], flipped, bad_footer):
            (self.folder / "bad.parquet").write_bytes(contents)
            self.assert_refused("train_ctr", "--train", path, self.folder / "bad.parquet",
                                words=["bad.parquet"], ranks=2)
        self.assert_refused("train_ctr", "--train", path, self.csv, words=["table.csv", "not Parquet"])
        self.assert_refused("train_ctr", "--train", self.csv, path, words=["good.parquet", "text files"])
        self.assert_refused("train_ctr", "--train", self.write("none.parquet", self.arrow.slice(0, 0)),
                            words=["no rows"])
        unlabelled = pa.table(self.table | {"clicked": [*self.table["clicked"][:-1], None]})
        self.assert_refused("train_ctr", "--train", path, self.write("gap.parquet", unlabelled), "--epochs", 1,
                            words=["gap.parquet, row 3000", "'clicked'"])

    def test_scores_as_parquet_keep_the_types_of_copied_columns(self):
        zoned = self.arrow.set_column(7, "seen", self.arrow["seen"].cast(pa.timestamp("us", "Europe/Paris")))
        copied = ["user", "price", "count", "member", "amount", "day", "seen"]
        output = self.folder / "scores.parquet"
        run("predict_ctr", "--model", self.out, "--input", self.write("in.parquet", zoned), "--output", output,
            "--copy", ",".join([*copied, "item"]), ranks=3)
        written = pq.read_table(output)
        self.assertEqual(written.select(copied), zoned.select(copied))
        np.testing.assert_array_equal(written["score"], np.array(self.scores(self.csv).split(), "f4"))
        self.assertEqual(written["item"], self.arrow["item"])
        run("predict_ctr", "--model", self.out, "--input", self.csv, "--output", output, "--copy", "item")
        items = [item and item.strip().replace("\r", "") for item in self.table["item"]]
        self.assertEqual(pq.read_table(output), pa.table({"item": items, "score": written["score"]}))

    def test_copies_keep_their_bytes(self):
        out, file, scores = self.folder / "copying", self.folder / "odd.parquet", self.folder / "odd-scores.parquet"
        odd = {"raw": [b" \x91\0", None], "fixed": pa.array([b"\xfe" * 16] * 2, pa.binary(16)),
               "text": [" =1", "a\r\n"],
               "clock": [datetime.time(1, 2, 3, 500), None]}
        pq.write_table(pa.table({"id": ["a", "b"], "label": [0, 1], **odd}), file)
        train("--train", file, "--steps", 1, "--ignore", ",".join(odd), "--out", out)
        run("predict_ctr", "--model", out, "--input", file, "--copy", ",".join(odd), "--output", scores)
        self.assertEqual(pq.read_table(scores, columns=list(odd)).to_pydict(), pa.table(odd).to_pydict())

    def test_a_type_does_not_depend_on_the_first_file_or_on_its_storage(self):
        rows = {"label": [0, 1] * 50, "wide": pa.array([decimal.Decimal("-1.5")] * 100, pa.decimal256(76, 38)),
                "__null_dask_index__": range(100)}
        files = [self.folder / name for name in ("empty.parquet", "full.parquet")]
        pq.write_table(pa.table(rows | {"v": [[]] * 100}), files[0])
        polars.DataFrame({"label": [0, 1] * 50, "wide": [2.5] * 100, "v": [[0.5, 2.0], None] * 50}).cast(
            {"v": polars.Array(polars.Float32, 2)}).write_parquet(files[1])
        columns = run("train_ctr", "--train", *files, "--steps", 1, "--out", self.folder / "types").stderr
        self.assertRegex(columns, r"numeric +wide\n +vector +v .2 numbers.\n +ignored +__null_dask_index__")

    def test_the_tool_and_the_search_read_it(self):
        path = self.write("data.parquet")
        for words in (["importance", self.out], ["compare", self.out, self.out, "--by", "day"],
                      ["embeddings", self.out, "--field", "tags"]):
            from_csv, from_parquet = (run("shardgrad", *words, "--input", each).stdout for each in (self.csv, path))
            self.assertEqual(from_csv, from_parquet)
        self.assertGreater(train("--train", path, "--eval", path, "--auto", "--effort", 0.001, "--hidden", 8,
                                 "--epochs", 3, "--out", self.folder / "auto")["eval"]["auc"], 0.6)


@unittest.skipUnless(HAS_PARQUET, "this build has no Parquet")
class Recommending(LogTest):
    def test_lists_and_vectors_are_those_of_the_other_formats(self):
        write_rows(self.log, self.rows + [row_of('a,"b"', 0, 0, 0)])
        fit(*self.flags(), "--epochs", 1, "--out", self.out)
        flags, path = ["--model", self.out, "--input", self.log], self.folder / "top.parquet"
        run("recommend", *flags, "--output", path, ranks=2)
        expected = [row | {"rank": int(row["rank"]), "score": np.float32(row["score"])} for row in recommend(*flags)]
        self.assertEqual(pq.read_table(path).to_pylist(), expected)

        run("recommend", *flags, "--vectors", "users", "--output", path)
        run("recommend", *flags, "--vectors", "users", "--output", self.folder / "users.npy")
        vectors = pq.read_table(path).to_pandas().set_index("user")
        self.assertIn('ua,"b"', vectors.index)
        np.testing.assert_array_equal(vectors.to_numpy(), np.load(self.folder / "users.npy"))


if __name__ == "__main__":
    unittest.main()
