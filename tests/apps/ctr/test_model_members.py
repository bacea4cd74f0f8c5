"""A model's optional members are used or fail to compile, and flags that it ignores are reported."""

import json
import shlex
import subprocess
import unittest

from programs import BUILD, ProgramTest, make_clicks, train

SOURCE = """
#include "shardgrad/apps/ctr/model.h"
using namespace shardgrad;
using namespace shardgrad::ctr;
struct Base {
  Base(const Scope&, const Schema&) {}
  Var operator()(const Block& x) const { return x.labels(); }
};
class Hidden : public Base {
  Var loss(const Block& x, const Outputs&) const { return x.labels(); }
  void declare(const Block&, const Declaration&) const {}
  TrainerHooks trainer_hooks() const { return {}; }
 public:
  using Base::Base;
};
struct Overloaded : Base {
  using Base::Base;
  Var loss(int) const;
  [[deprecated("the overload is used")]] Var loss(const Block&, const Outputs&) const;
};
struct Backwards {
  Backwards(const Schema&, const Scope&) {}
  Var operator()(const Block& x) const { return x.labels(); }
};
int main(int n, char** words) {
  return ctr::main<Hidden>(n, words) + ctr::main<Overloaded>(n, words) + ctr::main<Backwards>(n, words);
}
"""


class Members(ProgramTest):
    def test_what_the_compiler_says(self):
        commands = json.loads((BUILD / "compile_commands.json").read_text())
        words = shlex.split(next(each["command"] for each in commands if "custom_model" in each["command"]))
        (self.folder / "model.cpp").write_text(SOURCE)
        said = subprocess.run([*words[:words.index("-o")], "-fsyntax-only", self.folder / "model.cpp"],
                              capture_output=True, text=True).stderr
        errors = [line for line in said.splitlines() if "error:" in line or "warning:" in line]
        for words in [("loss", "private"), ("declare", "private"), ("trainer_hooks", "private"),
                      ("the overload is used",), ("public constructor takes",)]:
            self.assertEqual(sum(all(word in line for word in words) for line in errors), 1, said)
        self.assertEqual(len(errors), 5, said)

    def test_flags_without_effect_are_named(self):
        flags = ["--train", make_clicks(self.folder / "clicks.csv", 500), "--steps", 1, "--hidden", 8, "--heads", 4,
                 "--dropout", 0.2, "--dim", 4, "--momentum", 0.5]
        for model, ignored in [("fm", {"--hidden", "--dropout", "--heads", "--momentum"}),
                               ("deepfm", {"--heads", "--momentum"})]:
            warnings = train(*flags, "--model", model)["warnings"]
            self.assertEqual({text.split()[0] for text in warnings if "no effect" in text}, ignored)


if __name__ == "__main__":
    unittest.main()
