"""Ranks that make different collective calls get one error that names both, and no wrong rows."""

import unittest

from programs import BUILD, ProgramTest, run

PROGRAM = BUILD / "tests/dist/mistakes"


class Mistakes(ProgramTest):
    def test_both_calls_are_named(self):
        for mistake, ranks, words in [("variables", 2, ["embedding_lookup of 'a'", "embedding_lookup of 'b'"]),
                                      ("stores", 2, ["sparse_read of 'a'", "store or optimizer 2"]),
                                      ("logging", 3, ["rank 2 calls size of 'a'", "embedding_lookup of 'a'"]),
                                      ("uneven", 3, ["has ended", "rank 2 calls embedding_lookup of 'a'"]),
                                      ("roots", 2, ["from rank 0", "from rank 1"]),
                                      ("groups", 2, ["rank 0 calls sum", "rank 1 calls min"])]:
            with self.subTest(mistake):
                done = run(PROGRAM, mistake, ranks=ranks, status=1)
                error, = [line for line in done.stderr.splitlines() if line.startswith("error")]
                self.assertEqual(done.stdout, "")
                for word in words:
                    self.assertIn(word, error)

    def test_a_slow_rank_is_no_mistake(self):
        self.assertEqual(run(PROGRAM, "slow", ranks=3).stdout.split(), ["done"] * 3)


if __name__ == "__main__":
    unittest.main()
