"""Many clients at once: batching, limits, deadlines, a change of version and a shutdown."""

import asyncio
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from servers import PATIENCE_SECONDS, eventually, serving

CLIENTS = 64
FOREVER = {"signature_name": "spin", "inputs": 2**60}


def together(server, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: server.post("odd:predict", request), requests))


def begin_request(server, body):
    """A request that the server has taken on, and that lacks its last byte."""
    connection = socket.create_connection(("127.0.0.1", server.rest_port), PATIENCE_SECONDS)
    head = f"POST /v1/models/odd:predict HTTP/1.1\r\nContent-Length: {len(body) + 1}\r\n\r\n"
    connection.sendall((head + body).encode())
    eventually(lambda: "tensorlet_queued_requests 1" in server.request("GET", "/metrics").text)
    return connection


@pytest.fixture(scope="module")
def batching(oddities, tmp_path_factory):
    """A batch runs when it has four rows."""
    file = tmp_path_factory.mktemp("batching") / "parameters"
    file.write_text("max_batch_size { value: 4 } batch_timeout_micros { value: 20000000 }")
    with serving(
        oddities, "--enable_batching=true", f"--batching_parameters_file={file}"
    ) as server:
        yield server


def test_requests_run_alone_by_default(server):
    answers = together(server, [{"signature_name": "rows", "instances": [3]}] * 8)
    assert [each.json() for each in answers] == [{"predictions": [{"square": 9, "rows": 1}]}] * 8


def test_each_client_gets_its_own_rows_of_a_batch(batching):
    ids = [[2], [3, 4], [5]]
    answers = together(batching, [{"signature_name": "rows", "inputs": each} for each in ids])
    assert [each.json()["outputs"] for each in answers] == [
        {"square": [each**2 for each in own], "rows": [4] * len(own)} for own in ids
    ]


def test_a_bad_request_fails_alone(batching):
    requests = [{"signature_name": "rows", "inputs": [each]} for each in (1, 999, 2, 3)]
    answers = together(batching, requests)
    assert [each.status_code for each in answers] == [200, 400, 200, 200]
    assert answers[3].json()["outputs"]["square"] == [9]


def test_state_and_outputs_without_rows_are_not_batched(batching):
    together(batching, [{"signature_name": "count", "instances": [0]}] * 4)
    assert batching.post("odd:predict", {"signature_name": "count", "inputs": [0]}).json() == {
        "outputs": [5]
    }
    answers = together(batching, [{"signature_name": "total", "inputs": [1, 2]}] * 2)
    assert [each.json() for each in answers] == [{"outputs": 3}] * 2


def test_deadlines(oddities):
    with serving(oddities, "--rest_api_timeout_in_ms=700", "--rest_api_num_threads=1") as server:
        assert [each.status_code for each in together(server, [FOREVER] * 2)] == [504, 504]
        with begin_request(server, "{") as stalled:
            assert stalled.recv(100).startswith(b"HTTP/1.1 504")
        eventually(lambda: server.post("odd:predict", FOREVER | {"inputs": 3}).ok)


def test_a_full_queue_refuses_and_a_shutdown_finishes(oddities):
    body = json.dumps({"signature_name": "total", "inputs": [1, 2]})
    with (
        serving(oddities, "--max_queued_requests=1") as server,
        begin_request(server, body) as slow,
    ):
        refused = server.post("odd:predict", body)
        assert (refused.status_code, "queue is full" in refused.text) == (503, True)
        server.process.terminate()
        process = psutil.Process(server.process.pid)
        eventually(
            lambda: all(each.status != psutil.CONN_LISTEN for each in process.net_connections())
        )
        slow.sendall(b" ")
        assert slow.makefile().read().endswith('{"outputs":3.0}')
        assert server.process.wait(PATIENCE_SECONDS) == 0


async def factors_seen(port, count):
    """One client's requests, on one connection. Each asks for its own number to be scaled."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    factors = []
    for x in range(1, count + 1):
        body = json.dumps({"instances": [x]})
        head = f"POST /v1/models/m:predict HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write((head + body).encode())
        head, _, answer = (await reader.readuntil(b"}")).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), answer
        factors.append(json.loads(answer)["predictions"][0] / x)
    writer.close()
    return factors


@pytest.mark.parametrize("batches", [False, True])
def test_no_request_is_lost_as_versions_change(batches, scaler, tmp_path, monkeypatch):
    async def burst():
        clients = (factors_seen(server.rest_port, 25) for _ in range(CLIENTS))
        return await asyncio.wait_for(asyncio.gather(*clients), PATIENCE_SECONDS)

    # AddressSanitizer holds freed memory back, which would look like a leak.
    monkeypatch.setenv("ASAN_OPTIONS", os.getenv("ASAN_OPTIONS", "") + ":quarantine_size_mb=0")
    scaler(tmp_path / "1", 1)
    flags = "--model_name=m", "--file_system_poll_wait_seconds=0.02", f"--enable_batching={batches}"
    sizes = []
    with serving(f"--model_base_path={tmp_path}", *flags) as server:
        for version in range(2, 8):
            scaler(tmp_path / str(version), version)

            def has_changed(version=version):
                clients = asyncio.run(burst())
                assert {each for factors in clients for each in factors} <= {version - 1, version}
                return all(factors[-1] == version for factors in clients)

            eventually(has_changed)
            sizes.append(psutil.Process(server.process.pid).memory_info().rss)
        assert server.states("m") == dict.fromkeys(range(1, 7), "END") | {7: "AVAILABLE"}
    assert sizes[-1] - sizes[1] < 8e6


def test_quick_requests_that_arrive_together_keep_their_own_answers(server):
    async def ask(index):
        reader, writer = await asyncio.open_connection("127.0.0.1", server.rest_port)
        body = json.dumps({"signature_name": "rows", "inputs": [index]})
        head = f"POST /v1/models/odd:predict HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write((head + body).encode())
        answer = json.loads((await reader.read()).partition(b"\r\n\r\n")[2])
        writer.close()
        return answer.get("outputs") or "not in" in answer["error"]

    async def burst():
        return await asyncio.gather(*map(ask, range(70, 130)))

    for _ in range(2):
        squares = [{"square": [index**2], "rows": [1]} for index in range(70, 100)]
        assert asyncio.run(burst()) == squares + [True] * 30
