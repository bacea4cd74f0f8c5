"""The server that one would write around `Model.predict`: python_server.py MODEL PORT frames|columns.

It has a process for each core, and no framework that could slow it.
"""

import asyncio
import json
import os
import re
import sys

import pandas
import shardgrad


async def serve(model: shardgrad.Model, port: int, uses_frames: bool) -> None:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                length = re.findall(rb"Content-Length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[0]
                rows = json.loads(await reader.readexactly(int(length)))["instances"]
                data = pandas.DataFrame(rows) if uses_frames else {key: [row[key] for row in rows] for key in rows[0]}
                body = json.dumps({"predictions": model.predict(data, threads=1).tolist()}).encode()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", port, reuse_port=True, limit=1 << 20)
    await server.serve_forever()


if __name__ == "__main__":
    for _ in range(len(os.sched_getaffinity(0)) - 1):
        if os.fork() == 0:
            break
    asyncio.run(serve(shardgrad.load(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "frames"))
