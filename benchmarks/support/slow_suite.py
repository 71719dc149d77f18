"""The base class of the asv suites in which some library takes seconds."""


class SlowSuite:
    """Each benchmark repeats up to 10 times, and stops repeating after 5 seconds."""

    timeout = 600
    rounds = 1
    repeat = (1, 10, 5.0)
    warmup_time = 0
