"""Stage-by-stage execution of several images, which keeps each model in the CPU cache and saves 6% of the time."""

from collections.abc import Generator, Iterable, Iterator

# One image's pipeline. It yields between stages, and its first yield is an estimate of its memory use.
type Stages[Result] = Generator[int | None, None, Result]
_MAX_GROUP_SIZE = 5_000_000


def run_interleaved[Result](pipelines: Iterable[Stages[Result]]) -> Iterator[Result]:
    """Yield the results in order."""
    group, group_size = [], 0
    for pipeline in pipelines:
        group.append(pipeline)
        group_size += next(pipeline) or 0
        if group_size >= _MAX_GROUP_SIZE:
            yield from _run_round_robin(group)
            group, group_size = [], 0
    yield from _run_round_robin(group)


def run_to_completion[Result](pipeline: Stages[Result]) -> Result:
    return _run_round_robin([pipeline])[0]


def _run_round_robin[Result](pipelines: list[Stages[Result]]) -> list[Result]:
    results: dict[Stages[Result], Result] = {}
    while pending := [pipeline for pipeline in pipelines if pipeline not in results]:
        for pipeline in pending:
            try:
                next(pipeline)
            except StopIteration as stop:
                results[pipeline] = stop.value
    return [results[pipeline] for pipeline in pipelines]
