"""Output is identical on one core, in several processes, and on a cluster."""

import gc
import json
import os
import socket
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import nullcontext, suppress
from types import SimpleNamespace

import pytest

import cat_engine as cat
from cat_engine.simulation.examinees import Block
from cat_engine.simulation.workers import on_cores
from tests.adaptive.kit import make_bank

SCRIPT = """
import cat_engine as cat, json

@cat.register("easiest")
class Easiest(cat.Selector):
    def merit(self, step):
        return -abs(step.items.b - step.theta[:, None] + 1)

design = cat.Design(
    sections=["math"], selection=Easiest(), stopping={"max_items": 2}, content={"test_seconds": 125}
)
assert cat.AdaptiveTest("asvab-like", design).plan.content[0].solves
runs = [cat.simulate("asvab-like", design, examinees=1000, workers=n) for n in (1, 2)]
print(json.dumps([run.frame().write_csv() for run in runs]))
"""


def everything(comparison):
    return json.dumps(comparison.to_dict(), default=lambda array: array.tolist())


def study(**more):
    design = {"stopping": {"max_items": 5, "max_se": 0.6}, "exposure": "randomesque"}
    bank = make_bank(40, ("verbal", "math"), copies=3)  # Ties are where last bits would show.
    form = {"length": 10}
    return cat.load_study(bank=bank, designs=[design], forms=[form], **more)


def test_exposure_is_fitted_alike_side_by_side_and_still_warns(monkeypatch, tmp_path):
    exposure = {"rule": "prices", "best_effort": True}
    design = {"stopping": {"max_items": 2}, "exposure": exposure}
    sweep, found = {"exposure.max_rate": [0.1, 0.5]}, []
    for workers in (1, 2):
        monkeypatch.setenv("CAT_ENGINE_HOME", str(tmp_path / str(workers)))
        with pytest.warns(UserWarning, match="too small for exposure.max_rate = 0.10") as said:
            result = cat.compare(
                bank=make_bank(10),
                designs=[design],
                sweep=sweep,
                forms=[],
                examinees=50,
                workers=workers,
            )
        found.append((everything(result), len(said), len([*tmp_path.glob(f"{workers}/*/*.json")])))
    assert found[0] == found[1]
    assert found[0][1:] == (1, 2)


def test_other_processes_change_nothing(monkeypatch):
    settings = study(examinees=20_000, replications=2, truth={"stray": {"b": 0.2}})
    alone, here, sit = everything(cat.compare(settings, workers=1)), [], Block.__init__

    def slowly(block, *arguments):  # Only in this process, so that the others get their share.
        here.append(time.sleep(0.3))
        sit(block, *arguments)

    monkeypatch.setattr(Block, "__init__", slowly)
    blocks = []
    assert (
        everything(cat.compare(settings, workers=3, progress=lambda *_: blocks.append(1))) == alone
    )
    assert 0 < len(here) < len(blocks)


def where(job, block):
    time.sleep(0.05)
    return block, os.getpid()


def test_a_job_that_cannot_travel_is_done_here():
    lock = threading.Lock()
    found = list(on_cores(where, ((lock, n) for n in range(30)), 30, 2))
    assert found == [(n, os.getpid()) for n in range(30)]


def test_hash_seeds_change_nothing():
    command = [sys.executable, "-m", "cat_engine", "compare", "--examinees", "200", "--json"]
    command += ["--design", "standard"]
    outputs = {
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": n}) for n in "12"
    }
    assert len(outputs) == 1


def test_shadow_tests_run_in_processes_from_a_script_with_its_own_rule_and_no_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    one, two = json.loads(subprocess.check_output([sys.executable, tmp_path / "script.py"]))
    assert one == two


def test_a_cluster_that_loses_a_worker_changes_nothing(tmp_path):
    distributed = pytest.importorskip("distributed")
    settings, killed = study(examinees=20_000), []
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, processes=False, protocol="tcp://", **local
    ) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        command += ["--nthreads=1", "--host=127.0.0.1", "--no-dashboard"]
        workers = [subprocess.Popen([*command, f"--local-directory={tmp_path}"]) for _ in range(2)]

        def kill_one(done, total):
            if done > total / 3 and not killed:
                killed.append(done / total)
                workers[0].kill()

        try:
            cluster.wait_for_workers(2, timeout=120)
            remote = cat.compare(settings, cluster=address, progress=kill_one)
            assert len(cluster.scheduler.workers) == 1
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert killed[0] < 0.5
    assert everything(remote) == everything(cat.compare(settings, workers=1))


def test_a_cluster_that_is_not_there_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("cat_engine.simulation.workers.CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(cat.InputError, match="cannot reach a Dask scheduler"):
            cat.compare(study(), cluster=f"tcp://127.0.0.1:{closed.getsockname()[1]}")


def test_an_interrupt_stops_the_work():
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cat.compare(study(examinees=10**9), workers=2, progress=interrupt)


@pytest.mark.parametrize(("blocks", "starts"), [(8, False), (800, True)])
def test_only_a_long_job_starts_processes_however_slow_its_first_block(monkeypatch, blocks, starts):
    clock, started = SimpleNamespace(now=0.0), []

    def work(job, block):
        clock.now += 5 if block == 0 else 0.05

    def refuse(count):
        started.append(count)
        raise InterruptedError

    fake = SimpleNamespace(perf_counter=lambda: clock.now)
    monkeypatch.setattr("cat_engine.simulation.workers.time", fake)
    monkeypatch.setattr("cat_engine.simulation.workers._processes", refuse)
    monkeypatch.setattr(
        "cat_engine.simulation.workers._second_thread", lambda *_, **__: nullcontext()
    )
    with suppress(InterruptedError):
        list(on_cores(work, ((None, n) for n in range(blocks)), blocks, 2))
    assert started == [1] * starts


def test_a_short_job_is_shared_with_a_thread_and_comes_back_in_order():
    both = threading.Barrier(2, timeout=30)

    def work(job, block):
        if block < 2:
            both.wait()
        return block

    assert list(on_cores(work, ((None, n) for n in range(3)), 3, 2)) == [0, 1, 2]


def test_long_shadow_tests_go_to_processes_which_an_interrupt_need_not_wait_for(monkeypatch):
    def refuse(name):
        def refused(*_, **__):
            raise InterruptedError(name)

        monkeypatch.setattr(f"cat_engine.simulation.workers.{name}", refused)

    refuse("_processes")
    refuse("_second_thread")
    content = {"method": "shadow", "required": [make_bank(40, ("a",)).ids[0]]}
    design = cat.Design(stopping={"max_items": 20}, content=content)
    with pytest.raises(InterruptedError, match="_processes"):
        cat.simulate(make_bank(40, ("a",)), design, examinees=500, workers=2)


@pytest.mark.parametrize("design", ["standard", "efficient", "screening"])
def test_a_blocks_arrays_do_not_wait_for_the_collector(design):
    """It counts objects, not bytes, so arrays in cycles would pile up by the gigabyte."""
    test = cat.AdaptiveTest("asvab-like", design)
    cat.simulate(test.bank, test.design, examinees=2, workers=1)
    gc.disable()
    tracemalloc.start()
    try:
        cat.simulate(test.bank, test.design, examinees=300, workers=1)
        assert tracemalloc.get_traced_memory()[0] < 2e6
    finally:
        tracemalloc.stop()
        gc.enable()
