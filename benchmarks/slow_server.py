"""Serves a folder on loopback as S3 or a web server would, each answer after a delay.

python -m benchmarks.slow_server FOLDER SECONDS
"""

import asyncio
import re
import socket
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, unquote

_ENTRY = {
    True: "<CommonPrefixes><Prefix>{}/</Prefix></CommonPrefixes>",
    False: "<Contents><Key>{}</Key><Size>1</Size>"
    "<LastModified>2020-01-01T00:00:00Z</LastModified></Contents>",
}


def listing(bucket, query):
    prefix = parse_qs(query).get("prefix", [""])[0]
    found = sorted((bucket / prefix).glob("*"))
    entries = "".join(_ENTRY[path.is_dir()].format(path.relative_to(bucket)) for path in found)
    return f"<ListBucketResult>{entries}</ListBucketResult>".encode()


def head(status, length, extra=""):
    version = 'ETag: "1"\r\nLast-Modified: Wed, 01 Jan 2020 00:00:00 GMT'
    return f"HTTP/1.1 {status} -\r\n{version}\r\nContent-Length: {length}\r\n{extra}\r\n".encode()


async def answer(request, writer, folder):
    method, target, _ = request.split(" ", 2)
    path, _, query = target.partition("?")
    file = folder / unquote(path).strip("/")
    if query:
        body = listing(file, query)
        writer.write(head(200, len(body)) + body)
        return
    if not file.is_file():
        writer.write(head(404, 0))
        return
    size = file.stat().st_size
    wanted = re.search(r"(?i)range: bytes=(\d+)-(\d+)", request)
    first, last = map(int, wanted.groups()) if wanted else (0, size - 1)
    extra = f"Content-Range: bytes {first}-{last}/{size}\r\n" if wanted else ""
    writer.write(head(206 if wanted else 200, last + 1 - first, extra))
    if method == "GET":
        with file.open("rb") as content:
            await asyncio.get_running_loop().sendfile(writer.transport, content, first, last + 1 - first)


async def serve(folder, delay):
    async def converse(reader, writer):
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while request := await reader.readuntil(b"\r\n\r\n"):
                await asyncio.sleep(delay)
                await answer(request.decode(), writer, folder)
        writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1]), float(sys.argv[2])))
