"""Giving freed memory back to the system, which the allocators would keep after a burst of work."""

import asyncio
import time

import pyarrow as pa

_EVERY_SECONDS = 3
_WORK_SECONDS = 0.2


async def give_back_memory() -> None:
    pool = pa.system_memory_pool()  # releasing it trims the whole C heap, NumPy's arrays included
    pa.set_memory_pool(pool)
    trimmed_at = 0.0
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        if time.process_time() - trimmed_at > _WORK_SECONDS:
            await asyncio.to_thread(pool.release_unused)
            trimmed_at = time.process_time()
