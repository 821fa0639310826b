"""Sending blocks of examinees through arms, and adding up what comes back."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from cat_engine.errors import listing
from cat_engine.simulation.arms import Arm, is_timed
from cat_engine.simulation.examinees import Block, People
from cat_engine.simulation.performance import Performance, performance
from cat_engine.simulation.tally import Records, Tally, added, tally_of
from cat_engine.simulation.truth import ParameterError
from cat_engine.simulation.workers import cores, on_cluster, on_cores
from cat_engine.types import Progress

Keep = Literal["summary", "scores", "answers"]
_INFORMATION_SAMPLE = 5000  # About so many examinees make the information curves.


@dataclass(frozen=True, eq=False)
class Trial:
    """An arm and its examinees. Each replication has new examinees and new parameter errors."""

    arm: Arm
    people: People
    replications: int = 1
    parameter_error: ParameterError | None = None

    def __len__(self) -> int:
        return len(self.people) * self.replications

    @property
    def parts(self) -> int:
        """The blocks of a replication, which are about equal so that they share out evenly."""
        return -(-len(self.people) // self.arm.block_size)

    def blocks(self) -> Iterator[People]:
        size, first = len(self.people), self.people
        for replication in range(self.replications):
            people = replace(first, numbers=range(replication * size, (replication + 1) * size))
            if self.parameter_error:
                truth = self.parameter_error.drawn(first.parameters, first.seed, replication)
                batch = replication if self.replications > 1 else None
                people = replace(people, parameters=truth, batch=batch)
            step = -(-size // self.parts)
            for start in range(0, size, step):
                yield people[start : start + step]


class Runner(NamedTuple):
    """How to run trials. None of it changes a figure."""

    workers: int | None = None
    cluster: str | None = None
    progress: Progress | None = None

    def run(
        self,
        trials: Sequence[Trial],
        keep: Keep = "summary",
        collect: Callable[[Records], None] | None = None,
    ) -> list[Performance]:
        """`collect` is given each block's records, in order."""
        untimed = (t.arm.name for t in trials if t.arm.limited and not is_timed(t.arm, t.people))
        if names := listing(dict.fromkeys(untimed)):
            warnings.warn(
                f"the time limits of {names} are not simulated, which needs simulated people and "
                "the `seconds` of every item: everyone finishes",
                stacklevel=4,
            )
        tally: Tally = {}
        found: dict[int, Performance] = {}
        left = [len(trial) for trial in trials]
        jobs = [
            _Job(index, trial.arm, max(1, len(trial) // _INFORMATION_SAMPLE), keep)
            for index, trial in enumerate(trials)
        ]
        # The slowest first, so that the workers end on small blocks, and together.
        jobs.sort(key=lambda job: (-job.arm.least_seconds, not job.arm.adaptive))
        tasks = ((job, block) for job in jobs for block in trials[job.trial].blocks())
        done, total = 0, sum(map(len, trials))
        if self.cluster:
            results = on_cluster(_run_block, tasks, self.cluster)
        else:
            blocks = sum(trial.replications * trial.parts for trial in trials)
            seconds = sum(len(trial) * trial.arm.least_seconds for trial in trials)
            results = on_cores(_run_block, tasks, blocks, cores(self.workers), seconds)
        with closing(results):
            for index, size, sums, records in results:
                tally = added(tally, sums)
                left[index] -= size
                if not left[index]:
                    arm = trials[index].arm
                    found[index], tally = performance(arm, trials[index].people, tally), {}
                    arm.release()
                if collect and records:
                    collect(records)
                done += size
                if self.progress:
                    self.progress(done, total)
        return [found[index] for index in range(len(trials))]


class _Job(NamedTuple):
    trial: int
    arm: Arm
    stride: int
    keep: Keep


def _run_block(job: _Job, people: People) -> tuple[int, int, Tally, Records | None]:
    block = Block(people, job.arm.bank)
    outcomes = job.arm.administer(block)
    records = Records.of(job.arm, block, outcomes, answers=job.keep == "answers")
    tally = tally_of(job.arm, block, outcomes, records, job.stride)
    return job.trial, len(people), tally, None if job.keep == "summary" else records
