"""No run is thrown away, and no file of the user's is lost, exposed or made to run."""

import csv
import resource
import subprocess
import unittest

from programs import BUILD, ProgramTest, run, train

IDS = ["=1+1", "+SUM(A1)", "@a|b", "-2!", "-12", "+49", "@home", "a=b"]


class Files(ProgramTest):
    def setUp(self):
        super().setUp()
        self.data, self.out = self.folder / "log.csv", self.folder / "run"
        self.data.write_text("label,user,item\n" + "".join(f"{n % 2},u{n % 11},{IDS[n % 8]}\n" for n in range(400)))
        self.flags = ["--train", self.data, "--steps", 3]

    def test_without_out_a_program_saves_under_runs(self):
        options = {"cwd": self.folder, "keeps_nothing": False}
        run("train_ctr", *self.flags, "--no-save", **options)
        run("train_ctr", *self.flags, "--label", "absent", status=2, **options)
        self.assertEqual(list(self.folder.iterdir()), [self.data])
        # The second also shows that an earlier run is no data.
        said = [run(program, "--train", ".", "--steps", 3, ranks=2, **options).stderr
                for program in ("train_ctr", "train_retrieval")]
        for folder, text in zip(sorted(self.folder.glob("runs/*")), said, strict=True):
            self.assertTrue((folder / "model/manifest.h5").exists())
            self.assertIn(f"saved in runs/{folder.name}\n", text)

    def test_an_output_is_replaced_whole_through_a_link_and_stays_private(self):
        train(*self.flags, "--out", self.out)
        target, link, bad = self.folder / "scores.txt", self.folder / "latest", self.folder / "bad.csv"
        target.write_text("old")
        target.chmod(0o600)
        link.symlink_to(target.name)
        bad.write_text(self.data.read_text() + "1,2,3,4\n")
        run("predict_ctr", "--model", self.out, "--input", bad, "--output", link, status=2)
        self.assertEqual(target.read_text(), "old")
        run("predict_ctr", "--model", self.out, "--input", self.data, "--output", link)
        self.assertEqual((len(target.read_text().split()), target.stat().st_mode & 0o777, link.is_symlink()),
                         (400, 0o600, True))

    def test_a_resume_keeps_foreign_files_and_permissions(self):
        train(*self.flags, "--out", self.out, "--keep", 1)
        (self.out / "model").rename(self.folder / "published")
        (self.out / "model").symlink_to("../published")
        for file in ("model/.env", "checkpoints/step-3/notes.txt"):
            (self.out / file).write_text("mine")

        def kept():
            return [self.out / "model", self.out / "summary.json", *self.out.glob("model/*")]

        for path in kept():
            path.chmod(0o700)
        train("--out", self.out, "--resume", "--steps", 6)
        self.assertIn("step 6", run("shardgrad", "inspect", self.folder / "published").stdout)
        for file in ("model/.env", "checkpoints/step-3.kept/notes.txt"):
            self.assertEqual((self.out / file).read_text(), "mine")
        self.assertEqual({path.stat().st_mode & 0o777 for path in kept()}, {0o700})

    def test_a_foreign_config_is_not_written_over(self):
        (self.folder / "config.toml").write_text("dim = 8")
        for flags in ([], ["--resume"]):
            self.assert_refused("train_ctr", *self.flags, "--out", self.folder, *flags,
                                words=["write over", "config.toml"])

    def test_a_stream_keeps_what_it_holds(self):
        train(*self.flags, "--out", self.out)
        with open(self.folder / "all.txt", "a+") as scores:
            print("earlier", file=scores, flush=True)
            subprocess.run([BUILD / "apps/predict_ctr", "--model", self.out, "--input", self.data,
                            "--output", "/dev/stdout"], stdout=scores, check=True)
        self.assertEqual(len((self.folder / "all.txt").read_text().split()), 401)

    def test_formulas_become_text(self):
        train(*self.flags, "--out", self.out)
        done = run("predict_ctr", "--model", self.out, "--input", self.data, "--copy", "item", "--unknown-share",
                   ranks=2)
        self.assertEqual([row["item"] for row in csv.DictReader(done.stdout.splitlines())][:8],
                         ["'" + text for text in IDS[:4]] + IDS[4:])
        self.assertIn("200 text(s)", done.stderr)
        self.assertIn("(0 of 800)", done.stderr)

    def test_a_step_that_cannot_fit_is_refused_with_this_programs_flags(self):
        def limit_memory():
            resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        self.data.write_text("label,user,item,seen\n" + "".join(
            f"{n % 2},u{n % 4},i{n},{'|'.join(['i1', 'i2', 'i3'] * 3000) if n < 64 else ''}\n" for n in range(30000)))
        for program, flags in [("train_retrieval", ["--negatives", 131072, "--batch-size", 65536,
                                                    "--block-size", 65536, "--label", ""]),
                               ("train_ctr", ["--multi", "seen=|", "--share", "seen=item", "--model", "bst",
                                              "--keep-last", 9000, "--no-shuffle"])]:
            said = run(program, *self.flags, *flags, "--threads", 1, status=2,
                       preexec_fn=limit_memory).stderr.splitlines()[-1]
            self.assertIn("--block-size", said)
            for word in said.replace(",", " ").split():
                self.assertTrue(not word.startswith("--") or word in run(program, "--help").stdout, word)


if __name__ == "__main__":
    unittest.main()
