"""The least that the work can cost: both calls, and nothing checked or stored. Usage: bare_loop.py URL FILE N"""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp

FORMAT = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": {"properties": {"criterion": {}}}}}


async def main(url: str, cases: Path, concurrency: int) -> None:
    lines = iter(cases.read_text().splitlines())

    async def worker(http: aiohttp.ClientSession) -> None:
        for line in lines:
            async with http.post("/chat", json={"message": json.loads(line)["input"], "history": []}) as response:
                messages = [{"role": "user", "content": (await response.json())["response"]}]
            request = {"model": "judge", "messages": messages, "response_format": FORMAT}
            async with http.post("/v1/chat/completions", json=request) as response:
                json.loads((await response.json())["choices"][0]["message"]["content"])

    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0), raise_for_status=True) as http:
        await asyncio.gather(*(worker(http) for _ in range(concurrency)))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])))
