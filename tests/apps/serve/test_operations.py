"""A server's life: new models, unruly clients, its end, and the guide to all that."""

import concurrent.futures
import json
import os
import re
import resource
import shutil
import socket
import struct
import subprocess
import threading
import unittest

import numpy as np

from programs import BUILD, ROOT, make_clicks, train
from servers import ServerTest, rows_of, scores_of, wait_for
from taste_log import fit


class OperationsTest(ServerTest):
    def setUp(self):
        super().setUp()
        self.data = make_clicks(self.folder / "clicks.csv", 2000)
        self.rows, self.link = rows_of(self.data)[:20], self.folder / "published"
        self.body = json.dumps({"instances": self.rows}).encode()
        self.first = self.fit("first")
        self.publish("first")

    def fit(self, name, *flags):
        train("--train", self.data, "--epochs", 1, *flags, "--out", self.folder / name)
        return scores_of(self.folder / name, self.data)[:20].tolist()

    def publish(self, name):
        (self.folder / "next").symlink_to(name)
        (self.folder / "next").rename(self.link)

    def scores(self, **options):
        return np.array(self.server.get("shop:predict", self.body, **options)["predictions"], "f4").tolist()

    def versions(self):
        return [(int(each["version"]), each["state"]) for each in self.server.get("shop")["model_version_status"]]


class Swaps(OperationsTest):
    def test_no_request_fails_and_the_old_files_are_let_go(self):
        second = self.fit("second", "--seed", 1)
        server, done = self.serve(f"shop={self.link}"), threading.Event()

        def keep_asking():
            connection, seen = server.connect(), set()
            while not done.is_set():
                seen.add(tuple(self.scores(connection=connection)))
            connection.close()
            return seen
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            clients = [pool.submit(keep_asking) for _ in range(3)]
            try:
                for version, name in enumerate(["second", "first", "second"], 2):
                    self.publish(name)
                    wait_for(lambda: f"version {version} " in server.log, "it swapped")
                    self.assertEqual(self.scores(), second if name == "second" else self.first)
            finally:
                done.set()
        self.assertEqual(set().union(*(client.result() for client in clients)), {tuple(self.first), tuple(second)})
        with open(f"/proc/{server.process.pid}/maps") as maps:
            self.assertEqual(set(re.findall(r"/(first|second)/model/", maps.read())), {"second"})

    def test_what_cannot_serve_is_reported_and_the_old_model_stays(self):
        second = self.fit("second", "--seed", 1, "--dim", 512)
        part = next((self.folder / "second/model").glob("part-*"))
        sound = part.read_bytes()
        # Within a table that is too large to be checked by a plain load.
        part.write_bytes(sound[:2 << 20] + bytes([sound[2 << 20] ^ 1]) + sound[(2 << 20) + 1:])
        fit("--train", self.data, "--model", "popular", "--out", self.folder / "lists")
        shutil.copytree(self.folder / "first/checkpoints", self.folder / "unfinished/checkpoints")
        server = self.serve(f"shop={self.link}")
        for name, words in [("absent", "no checkpoint or model"), ("lists", "another kind"),
                            ("unfinished", "has not finished"), ("second", "checksum")]:
            self.publish(name)
            wait_for(lambda: words in server.log, f"it reported {name}")
            self.assertEqual((self.scores(), self.versions()), (self.first, [(1, "AVAILABLE"), (2, "END")]))
        self.assertEqual(server.metrics()['model_load_failures_total{model="shop"}'], 4)
        part.write_bytes(sound)
        wait_for(lambda: self.versions() == [(2, "AVAILABLE")], "it took the mended model")
        self.assertEqual(self.scores(), second)

    def test_a_folder_may_be_replaced_or_written_over(self):
        second = self.fit("second", "--seed", 1)
        served = shutil.copytree(self.folder / "first/model", self.folder / "served")
        server = self.serve(f"shop={served}")
        part = next(served.glob("part-*"))
        part.write_bytes(b"")
        self.assert_error("shop:predict", self.body, "overwritten", status=503)
        self.assert_error("/healthz", None, "shop", status=503)
        shutil.copy(self.folder / "first/model" / part.name, part)
        wait_for(lambda: server.ask("/healthz")[0] == 200, "it recovered")
        shutil.rmtree(served)
        self.assertEqual(self.scores(), self.first)
        shutil.copytree(self.folder / "second/model", served)
        wait_for(lambda: self.scores() == second, "it swapped")


class Clients(OperationsTest):
    def send(self, data):
        client = self.enterContext(socket.create_connection(("127.0.0.1", self.server.port), timeout=60))
        client.sendall(data)
        return client

    def head(self, length, more=""):
        return f"POST /v1/models/shop:predict HTTP/1.1\r\nHost: x\r\n{more}Content-Length: {length}\r\n\r\n".encode()

    def status(self, client):
        return int(client.recv(12, socket.MSG_WAITALL)[9:])

    def test_limits_refuse_before_the_rest_has_come(self):
        self.serve(f"shop={self.link}", "--max-body", "10K")
        chunked = b"POST /v1/models/shop:predict HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        for data, status in [(self.head(10**12), 413), (self.head(20_000, "Expect: 100-continue\r\n"), 413),
                             (chunked + b"ffffff\r\n", 413), (chunked + b"1;" + b"x" * 300_000, 400),
                             (b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 20_000, 431),
                             (b"\x16\x03\x01 hello\r\n\r\n", 400),
                             (self.head(5, "Content-Encoding: gzip\r\n"), 415),
                             (self.head(len(self.body), "Expect: 100-continue\r\n"), 100)]:
            self.assertEqual(self.status(self.send(data)), status, data[:90])
        self.assert_error("shop:predict", b" " * 5_000_000, "limit of", status=413)
        self.assertEqual(self.server.get("shop:predict", iter([self.body[:99], self.body[99:]])),
                         self.server.get("shop:predict", self.body))
        two = self.send(b"HEAD /healthz HTTP/1.1\r\n\r\nGET /healthz HTTP/1.0\r\n\r\n").makefile("rb").read()
        self.assertEqual((two.count(b"200 OK"), two.count(b'"ok"')), (2, 1))

    def test_slow_and_vanishing_clients_under_a_cap_on_memory(self):
        cap = 700 << 20
        self.serve(f"shop={self.link}", "--threads", 2, "--max-body", "4M",
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)))
        slow = [self.send(data) for data in [b"", b"POST /v1", self.head(4_000_000) + b"{"] for _ in range(100)]
        # Together twice the cap, and each just short of its end.
        large = [self.send(self.head(4_000_000) + b" " * 3_999_999) for _ in range(350)]
        self.assertEqual(self.scores(), self.first)
        self.assertEqual(self.status(large[-1]), 503)
        for client in [*slow, *large, *(self.send(self.head(len(self.body)) + self.body) for _ in range(100))]:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.close()
        wait_for(lambda: self.server.ask("shop:predict", self.body + b" " * 3_000_000)[0] == 200, "memory came back")

    def test_connections_are_limited_and_idle_ones_closed(self):
        self.serve(f"shop={self.link}", "--max-connections", 3)
        idle = [self.send(b"") for _ in range(3)]
        self.assert_error("/healthz", None, "limit of 3 connections", status=503)
        idle[0].close()
        wait_for(lambda: self.server.ask("/healthz")[0] == 200, "a place came free")
        self.server.end()
        self.serve(f"shop={self.link}", "--idle-seconds", 0.5)
        for client in (self.send(b""), self.send(self.head(10) + b"{")):
            self.assertEqual(client.recv(1), b"")

    def test_sigterm_finishes_a_request_in_flight(self):
        server = self.serve(f"shop={self.link}")
        idle, busy = self.send(b""), self.send(self.head(len(self.body), "Expect: 100-continue\r\n"))
        reader = self.enterContext(busy.makefile("rb"))
        self.assertIn(b"100", reader.readline())
        server.process.terminate()

        def is_closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) != 0
        wait_for(is_closed, "it stopped listening")
        busy.sendall(self.body)
        head, _, body = reader.read().strip().partition(b"\r\n\r\n")
        self.assertIn(b"Connection: close", head)
        self.assertEqual(np.array(json.loads(body)["predictions"], "f4").tolist(), self.first)
        self.assertEqual((server.process.wait(20), idle.recv(1)), (0, b""))


class Guide(ServerTest):
    def test_its_commands_run(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        script = "".join(re.findall("```sh\n(.*?)```", (ROOT / "docs/going-live.md").read_text(), re.DOTALL))
        script = "trap 'jobs -p | xargs -r kill' EXIT\n" + script.replace("8501", str(port))
        done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=self.folder, capture_output=True,
                              text=True, env=os.environ | {"PATH": f"{BUILD}/apps:{os.environ['PATH']}"}, timeout=240)
        self.assertEqual(done.returncode, 0, done.stderr)
        answers = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
        lists = [answer["items"] for answer in answers if "items" in answer]
        self.assertEqual([len(items) for items in lists], [3, 3])
        for items, day in zip(lists, ("monday", "tuesday")):
            pairs = self.folder / "pairs.csv"
            pairs.write_text("user,item,position,site,country,device\n" + "".join(
                f"86cde019,{each['item']},1,d35f4cc1,0be513ac,d9036fb2\n" for each in items))
            np.testing.assert_array_equal(np.array([each["score"] for each in items], "f4"),
                                          scores_of(self.folder / f"runs/{day}/clicks", pairs))


if __name__ == "__main__":
    unittest.main()
