import asyncio

from service.inference.batcher import MAX_IDLE_LOOP_ITERATIONS, BatchedCall


def collect_batches(arrival_iterations):
    """Return the batches formed from jobs that arrive on these event loop iterations."""
    batches = []
    call = BatchedCall("test", lambda jobs: batches.append(jobs) or jobs, inline=True)

    async def submit_job(iteration):
        for _ in range(iteration):
            await asyncio.sleep(0)
        assert await call(iteration) == iteration

    async def run():
        await asyncio.gather(*map(submit_job, arrival_iterations))

    asyncio.run(run())
    return batches


def test_only_jobs_within_a_few_iterations_are_batched_together():
    late = 6 + 3 * MAX_IDLE_LOOP_ITERATIONS
    assert collect_batches([0, 0, 3, 6, late]) == [[0, 0, 3, 6], [late]]


def test_single_job_and_full_batch_start_immediately():
    assert collect_batches([0, 3]) == [[0], [3]]
    assert collect_batches([0] * 64 + [3]) == [[0] * 64, [3]]
