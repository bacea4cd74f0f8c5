"""A run's event files, read by a decoder that shares nothing with the writer."""

import json
import struct
import unittest
from collections import defaultdict

import numpy as np

from programs import ProgramTest, make_clicks, read_variables, train


def masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def decode(message):
    """A protocol buffer's values by field number."""
    fields, rest = defaultdict(list), iter(message)

    def varint(byte):
        return byte if byte < 0x80 else byte - 0x80 + (varint(next(rest)) << 7)

    for first in rest:
        number, kind = divmod(varint(first), 8)
        size = {1: 8, 5: 4}.get(kind) or varint(next(rest))
        fields[number].append(size if kind == 0 else bytes(next(rest) for _ in range(size)))
    return fields


def events(folder):
    for path in sorted(folder.iterdir()):
        data = path.read_bytes()
        while data:
            size, size_crc = struct.unpack_from("<QI", data)
            event = data[12:12 + size]
            crcs = size_crc, *struct.unpack_from("<I", data, 12 + size)
            assert crcs == (masked_crc32c(data[:8]), masked_crc32c(event))
            yield decode(event)
            data = data[16 + size:]


def summaries(folder, tag):
    values = [(event[2][0], decode(decode(event[5][0])[1][0])) for event in events(folder) if 5 in event]
    return [(step, value) for step, value in values if value[1] == [tag.encode()]]


class TensorBoard(ProgramTest):
    def setUp(self):
        super().setUp()
        self.out = self.folder / "run"
        self.board = self.out / "tensorboard"
        self.flags = ["--train", make_clicks(self.folder / "clicks.csv", 2000), "--holdout", 0.2,
                      "--hidden", 8, "--log-every", 5, "--out", self.out, "--resume"]

    def test_a_resumed_run_continues_its_curves(self):
        train(*self.flags, "--steps", 20, "--checkpoint-every", 10, ranks=2)
        (self.out / "checkpoints/step-20").rename(self.folder / "lost")
        summary = train(*self.flags, "--steps", 30, ranks=3)
        lines = [json.loads(line) for line in (self.out / "metrics.jsonl").read_text().splitlines()]
        losses = summaries(self.board, "train/loss")
        self.assertEqual([step for step, _ in losses], [5, 10, 15, 20, 25, 30])
        self.assertEqual([value[2][0] for _, value in losses],
                         [struct.pack("<f", line["train_loss"]) for line in lines])
        (step, auc), = summaries(self.board, "eval/auc")
        self.assertEqual((step, auc[2][0]), (30, struct.pack("<f", summary["eval"]["auc"])))

    def test_histograms_count_the_weights_of_all_ranks(self):
        train(*self.flags, "--steps", 10, ranks=3)
        saved = read_variables(self.out / "model")
        for name in ("embedding/table", "tower/0/weights"):
            (_, value), = summaries(self.board, name)
            histogram = {number: np.frombuffer(parts[0]) for number, parts in decode(value[5][0]).items()}
            weights = np.sort(saved[f"{name}/values"].ravel())
            self.assertEqual([histogram[n][0] for n in (1, 2, 3)], [weights[0], weights[-1], weights.size])
            np.testing.assert_array_equal(histogram[7].cumsum(), weights.searchsorted(histogram[6], "right"))

    def test_the_graph_joins_variables_to_the_loss(self):
        train(*self.flags, "--steps", 1, "--model", "deepfm")
        graph, = (decode(event[4][0]) for event in events(self.board) if 4 in event)
        nodes = {node[1][0]: node for node in map(decode, graph[1])}

        def sources(name):
            return {source for parent in nodes[name][3] for source in sources(parent)} or {name.decode()}

        loss = list(nodes)[-1]
        self.assertEqual(nodes[loss][2], [b"sigmoid_cross_entropy"])
        self.assertEqual({f"{name}/values" for name in sources(loss)},
                         {name for name in read_variables(self.out / "model") if name.endswith("/values")})


if __name__ == "__main__":
    unittest.main()
