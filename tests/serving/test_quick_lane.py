import asyncio

from tensorlet._ext.quick_lane import Pace, QuickLane


def test_a_cancelled_or_failing_order_leaves_the_others_alone():
    calls, pace = [], Pace(has_loops=False)

    def signature(x):
        calls.append(x)
        return 12 // x

    async def ask(body):
        await (order := lane.submit(body, lambda results, count: results))
        return order.answer()

    async def together():
        tasks = [asyncio.create_task(ask(body)) for body in (b"2", b"1", b"0", b"3")]
        await asyncio.sleep(0)
        tasks[0].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    lane = QuickLane(lambda body: ("", {"x": int(body)}, None), {"": (signature, pace)})
    assert lane.submit(b"1", print) is None
    pace.note(1, 0)
    cancelled, first, failed, last = asyncio.run(together())
    assert (first, last, calls) == (12, 4, [1, 0, 3])
    assert (type(failed), type(cancelled)) == (ZeroDivisionError, asyncio.CancelledError)


def test_slow_calls_leave_the_lane_but_one_pause_does_not():
    pace = Pace(has_loops=False)
    pace.note(100, 1e-5)
    pace.note(100, 0.005)
    assert pace.quick_bytes == 100
    pace.note(100, 0.05)
    assert pace.quick_bytes == 50
