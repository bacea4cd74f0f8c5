"""Each built-in model's losses and weights against PyTorch's, which make_expected.py wrote down."""

import json
import unittest

import numpy as np

import cases
from programs import ProgramTest, read_variables, train


class MatchesPyTorch(ProgramTest):
    def test_losses_and_weights_after_several_steps(self):
        for model in cases.MODELS:
            with self.subTest(model):
                expected = json.loads(cases.EXPECTED.read_text())[model]
                out = self.folder / model
                train(*cases.flags(model, self.folder), "--lr", cases.RATE, "--out", out, ranks=2)

                lines = (out / "metrics.jsonl").read_text().splitlines()
                np.testing.assert_allclose([json.loads(line)["train_loss"] for line in lines],
                                           expected.pop("losses"), rtol=0, atol=1e-5)
                weights = {name.removesuffix("/values"): values
                           for name, values in read_variables(out / "model").items()
                           if name.endswith("/values")}
                self.assertEqual(sorted(weights), sorted(expected))
                for name, values in weights.items():
                    np.testing.assert_allclose(cases.sample(values), expected[name], rtol=0, atol=1e-5,
                                               err_msg=name)


if __name__ == "__main__":
    unittest.main()
