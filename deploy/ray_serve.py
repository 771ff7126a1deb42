"""Godwit replicas behind one OpenAI address, on Ray Serve.

    serve run deploy/ray_serve.yaml

Each replica runs `godwit serve` on its own loopback and passes calls on to it. With a shared cache,
any replica can go on with any conversation. docs/scaling.md has the rest.
"""

import asyncio
import logging
import os
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

import aiohttp
import ray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

logger = logging.getLogger("ray.serve")

# These describe one connection, and not the call.
NOT_PASSED_ON = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}


def passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in NOT_PASSED_ON}


@serve.deployment(name="godwit", max_ongoing_requests=64)
class Replica:
    async def __init__(self, command: str, flags: Sequence[str]) -> None:  # type: ignore[misc]
        # Ray shows it only its own GPU, but every processor.
        cores = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
        threads = [] if "--threads" in flags else ["--threads", str(max(int(cores), 1))]
        # The pipe closes however this process ends, so no server outlives its replica.
        self.server = await asyncio.create_subprocess_exec(
            *(command, "serve", "--port", "0", "--until-eof", *threads, *flags),
            env=os.environ | {"SPDLOG_LEVEL": "info"},  # The address is read from the log.
            stdin=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        self.name = serve.get_replica_context().replica_id.unique_id
        self.remarks: list[str] = []
        address = await self.follow_log(until=r'Listening on ([^\s"]+)')
        serving = await self.follow_log(until=r'(?:\] |":")(?:(Serving )|Cannot load the model)')
        if not address or not serving or not serving[1]:
            self.server.stdin.close()  # type: ignore[union-attr]
            raise RuntimeError("godwit serve did not start:\n" + "\n".join(self.remarks))
        self.logging = asyncio.create_task(self.follow_log())
        self.client = aiohttp.ClientSession(
            address[1],
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),  # The server has its own.
            auto_decompress=False,
        )

    async def follow_log(self, until: str | None = None) -> re.Match[str] | None:
        assert self.server.stderr
        async for line in self.server.stderr:
            remark = line.decode(errors="replace").rstrip()
            logger.info(remark)
            self.remarks = [*self.remarks[-9:], remark]
            if until and (found := re.search(until, remark)):
                return found
        return None

    async def __call__(self, request: Request) -> Response:
        target = request.url.path + ("?" + request.url.query if request.url.query else "")
        headers = {"X-Godwit-Replica": self.name}
        try:
            reply = await self.client.request(
                request.method,
                "/" + target.lstrip("/"),  # Two slashes would name a host.
                # Without Via, the server would take every caller for one on its own machine.
                headers=passed_on(request.headers) | {"via": "1.1 ray-serve"},
                data=await request.body() or None,
                allow_redirects=False,
            )
        except aiohttp.ClientError:
            error = {"message": "the replica has stopped. Try again.", "type": "server_error"}
            return JSONResponse({"error": error}, 503, headers | {"Retry-After": "1"})

        async def chunks() -> AsyncIterator[bytes]:
            async with reply:  # Left early, it closes its connection, which cancels the request.
                async for chunk in reply.content.iter_any():
                    yield chunk

        return StreamingResponse(chunks(), reply.status, passed_on(reply.headers) | headers)

    async def check_health(self) -> None:
        async with self.client.get("/health") as reply:
            reply.raise_for_status()

    async def __del__(self) -> None:
        # It finishes its writes to the shared cache.
        if self.server.returncode is None:
            self.server.terminate()
        await self.server.wait()


def application(arguments: dict[str, Any]) -> serve.Application:
    """`flags` are those of `godwit serve`, and `command` is the program."""
    for name in arguments.keys() - {"command", "flags"}:
        raise ValueError(f"there is no argument {name!r}. Give `flags`, and perhaps `command`.")
    flags = arguments.get("flags", [])
    flags = flags.split() if isinstance(flags, str) else [str(flag) for flag in flags]
    if any(flag.startswith("--log-level") for flag in flags):
        raise ValueError("a replica reads its server's log, so leave out --log-level.")
    return Replica.bind(arguments.get("command", "godwit"), flags)  # type: ignore[attr-defined]
