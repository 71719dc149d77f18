"""Lets threadpoolctl limit the threads of a build that links no OpenMP runtime."""

import threadpoolctl

from .. import _core


class ThreadController(threadpoolctl.LibController):  # type: ignore[misc]
    """Presents the extension module as an OpenMP runtime, so the same limits apply to any build."""

    user_api = "openmp"
    internal_api = "fastkm"
    filename_prefixes = ("_core.",)
    # Other packages have a module of that name too.
    check_symbols = ("fastkm_get_max_threads",)

    def get_num_threads(self) -> int:
        return int(self.dynlib.fastkm_get_max_threads())

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.fastkm_set_max_threads(num_threads)

    def get_version(self) -> str:
        return _core.VERSION


def register_thread_controller() -> None:
    threadpoolctl.register(ThreadController)
