"""The result of `segment`. Pickles name this module."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ._data.table import Labels
from ._io.atomic import open_atomic
from ._io.shards import AnyPath
from ._io.stream import is_text_file
from ._model import Model, read_model_columns
from ._model_file import save
from ._pipeline.fit import check_model_labels, label_table
from ._pipeline.summary import summarize_fit
from ._profile import Profile
from ._report.analysis import Analysis
from ._report.clustering import Clustering
from ._report.text import format_summary
from ._runtime.context import ExecutionContext
from ._runtime.float_environment import use_default_float_environment
from ._tabular.input_table import ReadOptions
from ._tabular.read import requires_streaming
from ._utils.warn import warn_at_caller
from ._vote import Vote

_PICKLED_PROPERTIES = ("labels", "sizes", "names", "columns", "vote", "notes", "drift")


class DriftWarning(UserWarning):
    """Warning that new rows differ from the rows that the segments were fitted on.

    `Segmentation.predict` issues it if the distribution of a column has changed substantially.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", DriftWarning)  # Stop a batch job on drift.
    """


class Segmentation:
    """The result of `segment`: the segment of each row, and a description of each segment.

    Print it to see a summary. It can be pickled. The pickle stores the attributes below but not
    the rows of the table, so an unpickled copy supports every method except `write_report`.

    Attributes
    ----------
    labels : ndarray of shape (n_samples,), int32
        The segment of each row of the table, where 0 is the largest segment. A row that was not
        clustered, such as a total row, has the label −1.
    k : int
        The number of segments.
    sizes : list of int
        The number of rows in each segment.
    names : tuple of str or None
        The name of each segment, if it was given.
    columns : tuple of str
        The columns that were clustered.
    profile : Profile
        The statistics of each segment, in the original units. `profile.other` describes the
        columns that were not clustered. It is not available for a streamed table.
    model : Model
        The fitted preprocessing and centers, with the names and descriptions of the segments.
        `save` writes it to a file.
    silhouette : float or None
        The mean silhouette coefficient, from −1 to 1, where higher means better separated
        segments. It is None for one segment, and is not available for a streamed table.
    vote : Vote or None
        The result of `choose_k`, or None if `k` was given as an integer.
    notes : list of str
        Sentences that say which rows and columns were left out, transformed or standardized.
    drift : dict of str to str
        For ``segment(table, model=...)``, each column whose distribution differs from that of the
        fitted rows, with a description of the change. Otherwise it is empty.

    Examples
    --------
    >>> import fastkm
    >>> fastkm.segment({"spend": [10, 12, 11, 95, 90]}, 2).sizes
    [3, 2]
    """

    # An unpickled object has no `_clustering`, and has the values of its cached properties instead.
    _clustering: Clustering | None = None
    _summary: str | None = None

    def __init__(self, _result: Clustering, _reading: ReadOptions, _n_threads: int | None) -> None:
        self._clustering, self._n_threads = _result, _n_threads
        self._reading = vars(_reading)  # A dict, so that pickles do not name the internal class.

    @property
    def _result(self) -> Clustering:
        assert self._clustering is not None
        return self._clustering

    @cached_property
    def labels(self) -> Labels:
        return self._result.labels

    @property
    def k(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> list[int]:
        return self._result.sizes

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        return self._result.model.names

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return self._result.columns

    @cached_property
    def profile(self) -> Profile:
        return self._get_analysis("profile").profile

    @cached_property
    def silhouette(self) -> float | None:
        return self._get_analysis("silhouette").silhouette

    @cached_property
    def vote(self) -> Vote | None:
        return self._result.analysis.vote if self._result.analysis else None

    @cached_property
    def notes(self) -> list[str]:
        return [*self._result.column_notes, *self._result.notes]

    @cached_property
    def drift(self) -> dict[str, str]:
        return dict(self._result.drift.columns) if self._result.drift else {}

    @property
    def model(self) -> Model:
        if self._model_error is not None:
            raise ValueError(self._model_error)
        return self._model

    @cached_property
    def _model(self) -> Model:
        return summarize_fit(self._result)

    @cached_property
    def _model_error(self) -> str | None:
        """Why `_model` would not reproduce the labels of a linkage."""
        try:
            if self._result.is_fit:
                check_model_labels(self._result, ExecutionContext(0, self._n_threads))
        except ValueError as error:
            return str(error)
        return None

    @use_default_float_environment
    def predict(self, table: Any) -> Labels:
        """Assign each new row to a segment.

        A `DriftWarning` is issued if the new rows are distributed differently from the fitted ones.

        Parameters
        ----------
        table : data frame, dict of columns, array, path or list of paths
            The new rows, in the original units. Columns are selected by name. A file is read with
            the options that were passed to `segment`, such as `sheet`. To use other options, call
            ``segment(table, model=result.model, sheet=...)``.

        Returns
        -------
        ndarray of shape (n_samples,), int32
            The segment of each row, or −1 for a row that cannot be labeled, such as an empty row.

        Examples
        --------
        >>> import fastkm
        >>> fastkm.segment({"spend": [10, 12, 11, 95, 90]}, 2).predict({"spend": [80]}).tolist()
        [1]
        """
        is_streamed = self._reading["is_streamed"] and not is_text_file(table)
        is_streamed = is_streamed or requires_streaming(table)
        reading = replace(ReadOptions(**self._reading), is_streamed=is_streamed, copies_frame=False)
        rows = read_model_columns(self.model, table, reading)
        context = ExecutionContext(0, self._n_threads)
        result = label_table(rows, self.model, self.model.distance, context, computes_inertia=False)
        if result.drift and result.drift.columns:
            warn_at_caller(" ".join(result.drift_warnings), DriftWarning)
        return result.labels

    def rename(self, names: Iterable[str] | Mapping[Any, str]) -> "Segmentation":
        """Return a copy with other names for the segments.

        Parameters
        ----------
        names : list of str, or dict
            One name for each segment, or a dict that maps the numbers or the current names of some
            segments to new names.

        Returns
        -------
        Segmentation
            A copy whose profile, model and report use the new names.

        Examples
        --------
        >>> import fastkm
        >>> fastkm.segment({"spend": [10, 12, 11, 95, 90]}, 2).rename(["low", "high"]).names
        ('low', 'high')
        """
        if self._clustering is None:
            renamed = copy(self)
            renamed._model, renamed._summary = self._model.rename(names), None
            renamed.names = renamed._model.names
            if "profile" in vars(self):
                renamed.profile = _rename_profile(self.profile, renamed.names or ())
            return renamed
        model, analysis = self._result.model.rename(names), self._result.analysis
        result = replace(
            self._result, model=model, analysis=analysis and replace(analysis, model=model)
        )
        return Segmentation(result, ReadOptions(**self._reading), self._n_threads)

    def save(self, path: AnyPath) -> None:
        """Write `model` to a file that `load` and the command ``fastkm predict`` can read.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced.

        Examples
        --------
        >>> fastkm.segment("customers.csv", 4).save("segments.json")  # doctest: +SKIP
        """
        self._check_output_path(path)
        save(self.model, path)

    @use_default_float_environment
    def write_report(self, path: AnyPath) -> None:
        """Write a self-contained HTML report. It needs the ``[plot]`` extra.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced.

        Examples
        --------
        >>> fastkm.segment("customers.csv", 4).write_report("segments.html")  # doctest: +SKIP
        """
        from ._report.html import render_report

        if self._clustering is None:
            raise ValueError(
                "write_report requires the rows of the table, which a pickle does not store: "
                "call segment(table, model=result.model).write_report(path)"
            )
        self._get_analysis("write_report")
        self._check_output_path(path)
        page = render_report(self._result)
        with open_atomic(Path(path)) as file:
            file.write(page.encode(errors="replace"))

    def __getstate__(self) -> dict[str, Any]:
        if self._clustering is None:
            return vars(self)
        names = [*_PICKLED_PROPERTIES, "_model", "_model_error", "_reading", "_n_threads"]
        if self._clustering.analysis is not None:
            names += ["profile", "silhouette"]
        state = {name: getattr(self, name) for name in names}
        return state | {"labels": np.asarray(self.labels), "_summary": repr(self)}

    def __repr__(self) -> str:
        if self._clustering is not None:
            return format_summary(self._clustering)
        return self._summary or f"Segmentation(names={self.names}, sizes={self.sizes})"

    def _repr_html_(self) -> str | None:
        if not (self._clustering and self._clustering.analysis and find_spec("jinja2")):
            return None  # The notebook then shows the text summary.
        from ._report.fragment import render_fragment

        return render_fragment(self._result)

    def _check_output_path(self, path: AnyPath) -> None:
        inputs = self._clustering.table.paths if self._clustering and Path(path).exists() else ()
        if any(source.exists() and source.samefile(path) for source in inputs):
            raise ValueError(f"{path} would overwrite the input")

    def _get_analysis(self, name: str) -> Analysis:
        if self._clustering is None or self._clustering.analysis is None:
            raise ValueError(f"{name} requires the table in memory, and does not support streaming")
        return self._clustering.analysis


def _rename_profile(profile: Profile, names: tuple[str, ...]) -> Profile:
    renamed = copy(profile)  # Unlike `replace`, this keeps the rules of an unpickled profile.
    vars(renamed)["names"] = tuple(names[cluster] for cluster in profile.clusters)
    vars(renamed)["other"] = profile.other and _rename_profile(profile.other, names)
    return renamed
