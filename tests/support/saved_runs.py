"""What the tests of checkpoints and saved models share."""

import io
import json
import os
import subprocess

from programs import BUILD, ProgramTest, command, make_clicks

SMALL = [
    "--dim", 4, "--hidden", 8, "--batch-size", 128, "--block-size", 16, "--optimizer", "adam", "--lr", 0.03]


def logged(run_folder):
    """The lines of metrics.jsonl, without what depends on the machine."""
    lines = [json.loads(line) for line in (run_folder / "metrics.jsonl").read_text().splitlines()]
    return [repeatable(line) for line in lines]


def plotted_steps(run_folder):
    """Those of the training loss in the TensorBoard log, in the order written."""
    steps = []
    for path in sorted(run_folder.glob("tensorboard/*")):
        records = io.BytesIO(path.read_bytes())
        while header := records.read(12):
            event = records.read(int.from_bytes(header[:8], "little") + 4)
            if b"train/loss" in event:
                # A protobuf: the time in nine bytes, a tag, and the step at seven bits a byte.
                size = 1 + next(i for i, byte in enumerate(event[10:]) if byte < 128)
                steps.append(sum((byte & 127) << 7 * i for i, byte in enumerate(event[10:10 + size])))
    return steps


def repeatable(figures):
    return {name: value for name, value in figures.items() if "second" not in name and "memory" not in name}


def saved_steps(run_folder):
    return sorted(int(path.name.removeprefix("step-")) for path in run_folder.glob("checkpoints/step-*"))


def failing_disk(**settings):
    """An environment for tests/support/failing_disk.cpp."""
    return os.environ | {"LD_PRELOAD": str(BUILD / "tests/libfailing_disk.so")} | {
        f"DISK_{name.upper()}": str(value) for name, value in settings.items()}


def last_part(checkpoint):
    return max(checkpoint.glob("part-*.h5"))


def flip_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0x10
    path.write_bytes(content)


class SavedRunTest(ProgramTest):
    """Gives each test a click log of 12 batches, flags that train on it, and a place for the run."""
    def setUp(self):
        super().setUp()
        self.clicks = make_clicks(self.folder / "clicks.csv", 1536)
        self.flags = ["--train", self.clicks, *SMALL]
        self.out = self.folder / "run"

    def assert_same_run(self, first, second):
        summaries = [repeatable(json.loads((each / "summary.json").read_text())) for each in (first, second)]
        for summary in summaries:
            summary["warnings"] = [warning for warning in summary["warnings"] if "Input/output error" not in warning]
        self.assertEqual(*summaries)
        self.assertEqual(logged(first), logged(second))
        self.assertEqual(plotted_steps(second), [line["step"] for line in logged(first)])
        self.assert_same_bits(first / "model", second / "model")
        self.assert_same_bits(first / summaries[0]["checkpoint"], second / summaries[0]["checkpoint"])

    def start_endless_run(self, *flags, ranks=1, **options):
        """Returns the process once it has logged a step."""
        words = command("train_ctr", *self.flags, *flags, "--out", self.out, "--steps", 10**9, ranks=ranks)
        process = self.enterContext(
            subprocess.Popen(words, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options))
        self.addCleanup(process.terminate)
        for line in process.stderr:
            if line.startswith("step "):
                return process
        self.fail(f"the run ended with {process.wait()}")
