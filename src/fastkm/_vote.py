"""The result of choosing k."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._result import KMeansResult
from ._stability import Stability
from ._utils import glossary
from ._utils.text import format_count, format_table, to_frame
from ._utils.wrapping import wrap_paragraph

_NO_TENDENCY = "No clear clusters: the rows are no more clustered than random data would be."
_MAX_ALTERNATIVES = 3
# An alternative has at least this fraction of the support, or of the votes, of the selected k.
_MIN_RELATIVE_SUPPORT, _MIN_RELATIVE_VOTES = 0.02, 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Vote:
    """The result of `choose_k` and `score_partitions`: the selected k and the evidence for it.

    Print it for a summary. ``vote.labels[vote.best_k]`` gives the cluster of each row. Here k is
    the number of clusters, and a validity index is a score of how well k clusters fit the data.
    Each index votes for one k.

    Attributes
    ----------
    best_k : int or None
        The selected number of clusters. With ``rule="auto"`` it has the most `support`, and with
        ``rule="majority"`` the most `votes`. A tie goes to the smallest k. It is None if the rule
        is "majority" and no index could vote.
    votes : dict of int to int
        The number of indices that voted for each k. A k without votes is omitted.
    picks : dict of str to int or None
        The k that each index voted for, or None if it could not vote.
    reasons : dict of str to str
        Why an index could not vote, by the name of the index.
    scores : dict of str to dict of int to float
        ``scores[name][k]`` is the value of an index at k, or NaN if it is undefined there.
    critical_values : dict of str to dict of int to float
        For the indices that are statistical tests, the threshold at each k: the critical values of
        duda, pseudot2 and gap, and the p-values of beale.
    labels : dict of int to array of shape (n_samples,)
        The cluster of each row, for each k that was tried.
    gap_at_one : float or None
        The gap statistic at k = 1, which is the score for leaving the rows undivided. It is None
        unless the index "gap" was computed.
    gap_errors : dict of int to float
        The standard error of the gap statistic at each k, including k = 1.
    silhouette_errors : dict of int to float
        The standard error of the mean silhouette at each k. It is empty unless the silhouettes
        were estimated from a sample of the rows.
    notes : list of str
        Messages that say if the rows were sampled, or if some k could not be tried.
    fits : dict of int to KMeansResult
        The fit for each k, with its centers. It is empty for a linkage and for `score_partitions`.
    has_structure : bool or None
        Whether the rows are significantly more clustered than random data. If it is False,
        `best_k` divides the rows but does not reflect natural groups. It is None for precomputed
        distances and for `score_partitions`, where this is not tested.
    rows : array of int or None
        Streamed and Dask input is sampled. This has the indices of the sampled rows, to which
        `labels` and `fits` refer. It is None for input in memory.
    rule : {"auto", "majority"}
        The rule that selected `best_k`.
    support : dict of int to float or None
        Each k's share of the combined evidence. The shares sum to 1. It is None unless the rule is
        "auto".
    stability : Stability or None
        A quick estimate of how well the clusters at `best_k` are found again when the rows are
        resampled. It is computed only if the rule is "auto", `has_structure` is True, and the
        method is not a linkage.
    is_at_upper_limit : bool
        Whether `best_k` is the largest k that was tried, in which case a larger k may fit better.

    Examples
    --------
    >>> from fastkm import choose_k
    >>> vote = choose_k([[0], [1], [10], [11], [20], [21]], [2, 3], indices=["ch", "tracew"])
    >>> vote.best_k, vote.votes, vote.picks
    (3, {3: 1}, {'ch': 3, 'tracew': None})
    """

    best_k: int | None
    votes: dict[int, int]
    picks: dict[str, int | None]
    reasons: dict[str, str]
    scores: dict[str, dict[int, float]]
    critical_values: dict[str, dict[int, float]]
    labels: dict[int, NDArray[Any]]
    gap_at_one: float | None
    gap_errors: dict[int, float]
    silhouette_errors: dict[int, float]
    notes: list[str]
    fits: dict[int, KMeansResult] = field(default_factory=dict)
    has_structure: bool | None = None
    rows: NDArray[np.intp] | None = None
    rule: str = "majority"
    support: dict[int, float] | None = None
    stability: Stability | None = None
    is_at_upper_limit: bool = False

    def to_frame(self) -> Any:
        """Convert `scores` to a data frame.

        Returns
        -------
        pandas.DataFrame
            One row for each k, and one column for each index.

        Examples
        --------
        >>> from fastkm import choose_k
        >>> choose_k([[0], [2], [10], [12]], 2, indices="ch").to_frame().to_dict()
        {'ch': {2: 50.0}}
        """
        columns = {name: list(values.values()) for name, values in self.scores.items()}
        return to_frame(columns, list(self.labels), "k")

    @property
    def alternatives(self) -> list[int]:
        """list of int: Up to three other values of k that also fit well, the best first."""
        if self.best_k is None:
            return []
        evidence: Mapping[int, float] = self.support or self.votes
        fraction = _MIN_RELATIVE_SUPPORT if self.support else _MIN_RELATIVE_VOTES
        plausible = [k for k in evidence if evidence[k] >= fraction * evidence[self.best_k]]
        return sorted(plausible, key=lambda k: -evidence[k])[1 : 1 + _MAX_ALTERNATIVES]

    @property
    def verdict(self) -> str:
        """str: The conclusion in words: the selected k, its alternatives and its stability."""
        is_noise = self.has_structure is False
        sentences = [_NO_TENDENCY] if is_noise else []
        if self.best_k is None:
            sentences.append(
                "No k was selected, because no index could vote. Try other indices or more values "
                "of k."
            )
        elif len(self.labels) == 1:
            sentences.append(f"Only k = {self.best_k} was scored, so there was no choice to make.")
        elif is_noise:
            sentences.append(
                f"If you need to divide them anyway, use {self._describe_selection()}."
            )
        else:
            sentences.append(f"The best number of clusters is {self._describe_selection()}.")
        if is_noise:
            return " ".join(sentences)
        if self.is_at_upper_limit:
            sentences.append("That is the upper limit of the range, so try larger values of k too.")
        if self.support and self.alternatives:
            sentences.append(f"Also plausible: k = {', '.join(map(str, self.alternatives))}.")
        if self.stability is not None:
            sentences.append(self.stability.verdict)
        return " ".join(sentences)

    def _describe_selection(self) -> str:
        if self.support:
            return f"k = {self.best_k}"
        max_votes, n_votes = max(self.votes.values()), sum(self.votes.values())
        summary = f"k = {self.best_k}, with {max_votes} of {format_count(n_votes, 'vote')}"
        if tied := [str(k) for k, count in self.votes.items() if count == max_votes][1:]:
            summary += f", tied with k = {', '.join(tied)}"
        return summary

    @property
    def abstentions(self) -> list[str]:
        """list of str: Sentences that say which indices could not vote, and why."""
        groups: dict[str, list[str]] = {}
        for name, reason in self.reasons.items():
            groups.setdefault(reason, []).append(name)
        return [f"No vote from {', '.join(names)}: {reason}." for reason, names in groups.items()]

    def __repr__(self) -> str:
        abstentions = [glossary.ABSTENTION] if self.reasons and self.votes else []
        notes = [*abstentions, *self.abstentions, *self.notes]
        parts = [
            wrap_paragraph(self.verdict),
            "\n".join([self._format_table(), *map(wrap_paragraph, self._describe_columns())]),
            "\n".join(map(wrap_paragraph, notes)),
        ]
        return "\n\n".join(filter(None, parts))

    def _format_table(self) -> str:
        silhouettes = self.scores.get("silhouette")
        header = ["k", *(["support"] if self.support else []), "votes"]
        header += [*(["silhouette"] if silhouettes else []), "indices"]
        rows = []
        for k in self.labels:
            row: list[Any] = [k, *([f"{self.support[k]:.0%}"] if self.support else [])]
            row.append(self.votes.get(k, 0))
            if silhouettes:
                error = self.silhouette_errors.get(k)
                row.append(f"{silhouettes[k]:.4f}" + (f" ± {error:.4f}" if error else ""))
            index_names = " ".join(name for name in self.picks if self.picks[name] == k)
            first_line, *other_lines = textwrap.wrap(index_names, 70) or [""]
            rows.append([*row, first_line])
            rows.extend([*[""] * len(row), line] for line in other_lines)
        return format_table(header, rows, left=[len(header) - 1])

    def _describe_columns(self) -> Iterator[str]:
        votes = "Each validity index is a score of cluster quality, and votes for one k."
        if self.support:
            yield "Support is each k's share of the combined evidence. The highest is selected."
            votes += " The votes are a second opinion, and do not affect the selection."
        yield votes
        if "silhouette" in self.scores:
            error = " Its standard error follows the ± sign." if self.silhouette_errors else ""
            yield f"A higher mean silhouette means less overlap between the clusters.{error}"
        if self.gap_at_one is not None:
            yield (
                f"The gap statistic, for which higher is better, is {self.gap_at_one:.3f} at k = 1 "
                f"(no clusters). Its highest value at the other k is "
                f"{max(self.scores['gap'].values()):.3f}."
            )
