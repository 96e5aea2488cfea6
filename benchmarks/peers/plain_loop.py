"""The least that an aiomqtt consumer does: parse each message's JSON. It stores nothing."""

import asyncio
import json
import sys

import aiomqtt


async def consume(port, count):
    async with aiomqtt.Client("127.0.0.1", port, keepalive=600) as client:
        await client.subscribe("gps/+", qos=1)
        print("subscribed", flush=True)
        async for message in client.messages:
            json.loads(message.payload)
            if not (count := count - 1):
                print("done", flush=True)


asyncio.run(consume(*map(int, sys.argv[1:])))
