"""Input that cannot be read gets one message that names the cause, and status 2, on any rank count."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import tarfile
import unittest
import zipfile

from programs import ProgramTest, run, train

QUICK = ["--model", "lr", "--epochs", 2, "--batch-size", 48, "--block-size", 16, "--threads", 1]
HEADER = "user,price,label\n"
LINES = [f"u{i % 9},{i % 13}.25,{i % 2}\n" for i in range(300)]
GOOD = HEADER + "".join(LINES)


def with_lines(changes):
    """`changes` maps line numbers of the file to their new text."""
    return HEADER + "".join(changes.get(number, line) for number, line in enumerate(LINES, start=2))


class ErrorsTest(ProgramTest):
    def write(self, content, name="data.csv"):
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.folder / name

    def refused(self, content, *flags, words, ranks=1):
        with self.subTest(words[0]):
            self.assert_refused("train_ctr", *QUICK, "--train", self.write(content), *flags, words=words,
                                ranks=ranks)

    def test_missing_files_and_unknown_columns(self):
        absent, other = self.folder / "absent.csv", self.write("usr,price,label\nu1,2,1\n", "other.csv")
        for ranks in (1, 3):
            self.refused(GOOD, absent, words=[absent, "no such file"], ranks=ranks)
            self.refused(GOOD, "--label", "lable", words=["'lable'", "Did you mean 'label'"], ranks=ranks)
            self.refused(GOOD, "--eval", other, words=[other, "no column 'user'", "'usr'"], ranks=ranks)
        for flag in ["--ignore", "--numeric", "--categorical", "--weight", "--group-by"]:
            self.refused(GOOD, "--holdout", 0.1, flag, "prize", words=[flag, "'prize'", "'price'"])
        self.refused(GOOD, "--numeric", "price", "--ignore", "PRICE", words=["both --numeric and --ignore"])
        self.refused(GOOD, "--ignore", "user,price", words=["no column left"])
        self.refused(GOOD, self.write("1 3:1\n", "svm"), words=["is libsvm, but the training data is csv"])
        self.refused(GOOD, self.write("u1,2,3,1\n", "wide"), words=["no header and 4 columns", "has 3"])
        (self.folder / "empty").mkdir()
        self.refused(GOOD, self.folder / "empty", words=["holds no data file"])
        os.mkfifo(self.folder / "pipe")
        self.refused(GOOD, self.folder / "pipe", words=["not a regular file"])

    def test_a_bad_row_gives_the_same_message_on_any_rank_count(self):
        # Lines are counted as an editor counts them, through blank lines and quoted line breaks.
        changes = {2: '\n"u\n1",1.5,0\n', **{line: f"u1,about {line},1\n" for line in (40, 41, 150, 290)}}
        packed = self.write(gzip.compress(with_lines(changes).encode()), "bad.csv.gz")
        for flags, line in [(["--no-shuffle"], 40), ([], None)]:
            messages = {next(text for text in run("train_ctr", *QUICK, "--train", packed, *flags, ranks=ranks,
                                                  status=2).stderr.splitlines() if text.startswith("error"))
                        for ranks in (1, 3)}
            self.assertEqual(len(messages), 1)
            expected = {f"error: {packed}, line {at + 2}, column 'price': 'about {at}'"
                        for at in ([line] if line else changes)}
            self.assertIn(messages.pop().split(" is not")[0], expected)
        self.refused(GOOD, "--eval", packed, words=[f"{packed}, line 42", "--categorical price"], ranks=3)

    def test_an_unclosed_quote_is_found_before_training(self):
        for ranks in (1, 3):
            self.refused(with_lines({290: '"u1,1.5,1\n'}), "--no-shuffle", "--steps", 1, ranks=ranks,
                         words=["line 290: a quote is opened and never closed"])

    def test_kinds_of_bad_row(self):
        for line, words in [
                ("u1,1.5\n", ["2 cells, not 3"]), ("u1,1.5,1,x\n", ["4 cells, not 3"]),
                ("u1,inf,1\n", ["'inf' is not a finite number"]), ("u1,1e39,1\n", ["'1e39'"]),
                ("u1,1.5,2\n", ["column 'label': '2'"]), ("u1,1.5,\n", ["column 'label': ''"]),
                ('"user",price,label\n', ["repeats the header"]),
                ('"u"1,1.5,1\n', ["closing quote"]), ("u\0\0,1.5,1\n", ["NUL byte"])]:
            self.refused(with_lines({290: " " * 4096 + line}), words=[*words, "data.csv, line 290"])
        self.refused(with_lines({20: '",1.5,1\n', 30: '",1.5,0\n'}), words=["stray quote", "line 20"])
        self.refused(with_lines({20: "u1,1.5,NA\n"}), "--positive", 1, words=["'NA' is not a label"])
        self.refused(with_lines({20: "u1,-1,1\n"}), "--weight", "price", words=["not a weight", "line 20"])
        for entry, words in [("3", ["'3' is not index:value"]), ("3:x", ["'x' is not a number"])]:
            self.refused("1 1:1\n0 2:1 3:1\n" * 5 + f"1 {entry}\n", words=[*words, "line 11"])
        self.refused("1 0:1:1\n0 1:2:1\n" * 5 + "1 2:1\n", words=["not field:index:value", "line 11"])

    def test_skipping_bad_rows(self):
        text = with_lines({5: "u1,x,1\n", 100: '"u1,1.5,1\n', 301: "u1,1"})
        flags = [*QUICK, "--train", self.write(text), "--skip-bad-rows", 3]
        one, three = train(*flags), train(*flags, ranks=3)
        self.assertEqual((one["skipped_rows"], one["examples"]), (3, 2 * 297))
        for figure in ["skipped_rows", "examples", "model_digest"]:
            self.assertEqual(one[figure], three[figure])
        reports = [line for line in run("train_ctr", *flags).stderr.splitlines() if "skipped" in line]
        self.assertEqual(sorted(int(line.split("line ")[1].split(":")[0].split(",")[0]) for line in reports),
                         [5, 100, 301])
        self.refused(text, "--skip-bad-rows", 2, words=["more than the 2 bad rows"])

    def test_headers_and_labels(self):
        rows = "".join(LINES)
        self.refused("price,label\n" + rows, words=["line 1: the header has 2 names", "3 cells"])
        self.refused("price,label\n" + rows, "--header", "yes", words=["the header has 2 names"])
        self.refused("user,label\n" + "".join(f"r{i},u{i},c{i}\n" for i in range(9)), words=["has 2 names"])
        self.refused("user,User,label\n" + rows, words=["columns 1 and 2 are both called"])
        self.refused("user,price,sold\n" + rows, words=["--label", "user, price, sold"])
        self.refused("target,price,click\n" + rows, words=["both 'click' and 'target'"])
        self.refused(HEADER + "a,1,good\nb,2,bad\nc,3,bad\n", words=["holds 'bad', 'good'", "--positive"])
        self.refused(HEADER + "a,1,1\nb,2,2\nc,3,2\n", words=["holds '2', '1'"])
        self.refused(HEADER + "a,1,1\nb,2,0\nc,3,-1\n", words=["'-1'", "'0'", "'1'"])
        self.refused(GOOD.replace(",1\n", ",0\n"), words=["one class only", "negative"], ranks=3)
        self.refused(GOOD, "--positive", "yes", words=["one class only", "'0', '1'"])
        self.refused(GOOD, "--label-threshold", -1, words=["one class only", "positive"])

    def test_numbers_that_could_mean_two_things(self):
        for cells in [['"1,234.5"', "12"], ["$5", "$7.50"], ["45%", "5%"], ["(12)", "7"], ["12.5-", "3.5"],
                      ['"1,5"', '"2,25"'], ["1.234", "12", "7", "25.000"]]:
            self.refused(HEADER + "".join(f"u,{cell},{i % 2}\n" for i, cell in enumerate(cells * 5)),
                         words=[cells[0].strip('"'), "column 'price'"])
        mixed = "label;a;b\n1;1.234;0,5\n0;2.500;1,25\n"
        self.refused(mixed, words=["'1.234' could be a fraction or thousands"])
        self.assertEqual(train(*QUICK, "--train", self.write(mixed), "--numeric", "a")["examples"], 4)

    def test_files_that_hold_nothing_to_read(self):
        for content in ["", "\n \n", "\ufeff", HEADER, gzip.compress(b"")]:
            self.refused(content, words=["data.csv is empty"])
        self.refused("Some prose without any cells\n" * 9, words=["fits no format"])
        self.refused(GOOD, "--format", "criteo", words=["3 columns", "40"])
        self.refused(gzip.compress(GOOD.encode())[:-20], words=["gzip data is cut short"], ranks=3)
        self.refused(gzip.compress(GOOD.encode())[:-8] + bytes(8), words=["damaged gzip"])
        packed = subprocess.run(["zstd", "-c"], input=GOOD.encode(), capture_output=True, check=True).stdout
        self.refused(packed[:-9], words=["zstd data is cut short"])
        self.refused(GOOD.encode("utf-16")[:-1], words=["ends within a UTF-16 character"])
        self.refused(GOOD.encode("utf-16-le"), words=["UTF-16 with a byte-order mark"])

    def test_foreign_formats_are_named(self):
        workbook, archive = io.BytesIO(), io.BytesIO()
        with zipfile.ZipFile(workbook, "w") as file:
            file.writestr("xl/workbook.xml", "<workbook/>")
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            tar.add(self.write(GOOD), "data.csv")
        # A TFRecord starts with a length, here 24, and the length's masked CRC-32C.
        for content, *words in [
                (b"PAR1\x15\x04\x15\x10\0", "Parquet"),
                (workbook.getvalue(), "xlsx", "as CSV"),
                (bytes.fromhex("1800000000000000a37f4b22") + bytes(28), "TFRecord", "TFRecordDataset"),
                ("1 |user a b:2 |ad c\n-1 |user d |ad e\n", "Vowpal Wabbit", "libffm"),
                ("1 | a:1 b:2\n-1 | c:1\n", "Vowpal Wabbit"), ('{"label": 1, "a": 2}\n' * 3, "JSON"),
                (bz2.compress(b"a", 1), "bzip2"), (lzma.compress(b"a"), "xz"),
                (archive.getvalue(), "tar archive"), (bytes(range(256)), "binary data")]:
            self.refused(content, words=words)

    def test_limits(self):
        line = "x" * (16 << 20)
        self.refused(GOOD + line + "x\n", words=["line 302", "limit of 16 MiB"], ranks=3)
        self.refused(line + "x", words=["line 1", "limit of 16 MiB"])
        self.refused(with_lines({9: '"u1,1.5,1\n'}) + f"{line[:1 << 20]},1.5,1\n" * 17,
                     words=["line 9", "never closed"])
        self.refused("a," * 100_000 + "label\n", words=["100001 columns", "limit of 100000"])
        self.refused(with_lines({9: "a|" * 100_001 + ",1.5,1\n"}), "--multi", "user=|",
                     words=["limit of 100000", "line 9"])
        self.refused("0 1:1\n1" + " 2:1" * 100_001, words=["100001 entries", "line 2"])
        self.refused("".join(f"{i % 2} {i}:1:1\n" for i in range(1001)), words=["limit of 1000 fields"])
        at_limit = with_lines({9: "a|" * 100_000 + ",1.5,1\n", 10: "u1," + " " * (len(line) - 8) + "1.5,1\n"})
        self.assertEqual(train(*QUICK, "--train", self.write(at_limit), "--multi", "user=|")["examples"], 600)


if __name__ == "__main__":
    unittest.main()
