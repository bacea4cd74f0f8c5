"""The reference of settings says what the programs take."""

import re
import sys
import unittest

from programs import ROOT, run


class SettingsPage(unittest.TestCase):
    def test_it_is_current_and_has_every_flag_of_the_trainers(self):
        page = (ROOT / "docs/settings.md").read_text()
        self.assertEqual(page, run(sys.executable, ROOT / "scripts/settings-page").stdout, "run scripts/settings-page")
        for program in ("train_ctr", "train_retrieval"):
            flags = re.findall(r"(?m)^  (--[\w-]+)", run(program, "--help").stdout)
            self.assertGreater(len(flags), 40)
            self.assertEqual([flag for flag in flags if f"`{flag}" not in page], ["--version"])


if __name__ == "__main__":
    unittest.main()
