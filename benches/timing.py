"""The clock of the benchmarks."""

import time


def timed(run, clock=time.process_time):
    """The least time of the runs that fit in about a second, and the answer."""
    times = []
    while len(times) < 20 and sum(times) < 1:
        start = clock()
        answer = run()
        times.append(clock() - start)
    return min(times), answer
