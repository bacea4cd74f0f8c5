"""`shardgrad serve` on a free port of the loopback, and a client for it."""

import csv
import http.client
import json
import re
import subprocess
import time

import numpy as np

from programs import ProgramTest, command, run


def wait_for(condition, what):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.02)
    raise AssertionError(f"it never happened that {what}")


class Server:
    def __init__(self, log, *flags, **options):
        self.log_path = log
        with log.open("w") as file:
            self.process = subprocess.Popen(command("shardgrad", "serve", *flags, "--port", 0), stderr=file, **options)
        wait_for(lambda: "listening" in self.log or self.process.poll() is not None, "the server listened")
        assert self.process.poll() is None, self.log
        self.port = int(re.search(r"listening on http://127\.0\.0\.1:(\d+)", self.log)[1])

    @property
    def log(self):
        return self.log_path.read_text()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def ask(self, path, body=None, connection=None, **options):
        """The status and the answer. A path without a leading slash is under /v1/models/."""
        through = connection or self.connect()
        through.request("GET" if body is None else "POST", path if path[0] == "/" else f"/v1/models/{path}",
                        json.dumps(body) if isinstance(body, dict) else body, **options)
        response = through.getresponse()
        text = response.read().decode()
        if connection is None:
            through.close()
        return response.status, json.loads(text) if "json" in response.getheader("Content-Type") else text

    def get(self, path, body=None, **options):
        status, answer = self.ask(path, body, **options)
        assert status == 200, (status, answer)
        return answer

    def scores(self, model, rows, **more):
        predictions = self.get(f"{model}:predict", {"instances": rows, **more})["predictions"]
        return np.array([list(each.values()) if isinstance(each, dict) else each for each in predictions], "f4")

    def metrics(self):
        lines = re.findall(r"^shardgrad_(\S+) (\S+)$", self.get("/metrics"), re.MULTILINE)
        return {name: float(value) for name, value in lines}

    def end(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def scores_of(model, data, *flags):
    """Those of predict_ctr."""
    return np.loadtxt(run("predict_ctr", "--model", model, "--input", data, *flags).stdout.splitlines(), "f4",
                      delimiter=",")


class ServerTest(ProgramTest):
    def serve(self, *flags, **options):
        self.server = Server(self.folder / "server.log", *flags, **options)
        self.addCleanup(self.server.end)
        return self.server

    def assert_error(self, path, body, *words, status=400, **options):
        found, answer = self.server.ask(path, body, **options)
        self.assertEqual(found, status, answer)
        for word in words:
            self.assertIn(word, answer["error"])
