"""Scores the rows or the columns of a result against a claim's terms."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from threadcite.report.tracing.terms import (
    TOTAL,
    extract_terms,
    get_category,
    get_period_key,
    is_period,
)

MAX_LABEL_CHARACTERS = 200
COVERAGE_SMOOTHING = 0.1
MIN_ODDS = 1e-20  # Keeps every probability above zero.
MAX_ENTRIES_PER_TERM = 15
MAX_SCORED_ENTRIES = 60  # For each claim, so that its cost does not grow with the result.


class Features(NamedTuple):
    """Of one row or column. Each term counts with its weight in the claim."""

    hits: float  # The entry's terms that the claim has.
    rare_hits: float  # The same, by how few entries share each.
    title_hits: float  # Those of them that the result's title has too.
    numeric_hits: float
    pair_hits: float  # Pairs of adjacent terms.
    rare_misses: float
    label_coverage: float  # The sum, over its labels, of the square of the matched fraction.
    last_label_coverage: float
    is_total: float
    missing_label_count: float  # An aggregate row leaves its last labels empty.
    is_first: float
    is_last: float
    rare_coverage: float  # `rare_hits` as a fraction of the entry's terms.
    unmatched_label_count: float
    has_numeric_miss: float  # Such as a year that the claim does not name.
    is_corroborated: (
        float  # The row has another figure of the sentence, or the column similar ones.
    )


# Log-odds, fitted by conditional logistic regression on the training split of HiTab.
ROW_WEIGHTS = Features(
    0.8, 0.5, -1.3, 0.4, 0.7, -1.0, 1.6, 1.2, 0.7, 0.9, 0.6, 0.8, 1.8, -0.7, -0.4, 2.9
)
COLUMN_WEIGHTS = Features(
    1.1, -0.4, -0.5, 0.3, 0.3, -0.4, 1.4, 1.6, 1.0, 0.0, 0.4, 0.3, 2.0, 0.2, -1.2, 4.4
)


class Axis:
    """The rows or the columns of a result. Each entry has zero or more labels."""

    def __init__(
        self, entries: Iterable[Iterable[str]], title_terms: frozenset[str], weights: Features
    ) -> None:
        self._labels = [
            [words for label in entry if (words := extract_terms(label[:MAX_LABEL_CHARACTERS]))]
            for entry in entries
        ]
        self.terms = [frozenset().union(*labels) for labels in self._labels]
        self._postings: dict[str, set[int]] = defaultdict(set)
        for index, terms in enumerate(self.terms):
            for term in terms:
                self._postings[term].add(index)
        count = len(self.terms)
        self._rarities = {
            term: math.log(count / len(indexes), count + 1)
            for term, indexes in self._postings.items()
        }
        periods = list(filter(is_period, self._postings))
        has_months = any(get_category(term) == "month" for term in periods)
        self._implied_terms = frozenset(filter(self._is_implied, periods if has_months else ()))
        if self._implied_terms:
            self._labels = [list(map(self._drop_implied, labels)) for labels in self._labels]
        self._scores: dict[tuple[float | None, ...], float] = {}
        self._keys: dict[int, tuple[str, ...]] = {}
        self._title_terms = title_terms
        self._weights = weights
        self._max_label_count = max(map(len, self._labels), default=0)

    @cached_property
    def total_index(self) -> int | None:
        """The first entry that aggregates others."""
        return next(filter(self.is_total, range(len(self.terms))), None)

    @cached_property
    def has_distinct_labels(self) -> bool:
        return any(self._rarities.values())

    def has_term(self, term: str) -> bool:
        return term in self._postings

    def is_distinctive(self, term: str) -> bool:
        return self._rarities.get(term, 0) > 0

    def is_named(self, index: int, terms: Collection[str]) -> bool:
        """Whether `terms` tell this entry from at least one other. A single entry needs no name."""
        return len(self.terms) == 1 or any(
            self.is_distinctive(t) for t in self.terms[index] if t in terms
        )

    def is_only_named(self, index: int, terms: Collection[str]) -> bool:
        """Whether this entry, and no other, has all of the distinctive terms among `terms`."""
        postings = [self._postings[term] for term in terms if self.is_distinctive(term)]
        return bool(postings) and set.intersection(*sorted(postings, key=len)) == {index}

    def find_adjacent_period(self, index: int, candidates: Iterable[int]) -> int | None:
        """The candidate with the same subject in the previous period, or else in the next one."""
        terms = self.terms[index]
        key = get_period_key(terms)
        series = sorted(
            (get_period_key(self.terms[other]), other)
            for other in candidates
            if (difference := terms ^ self.terms[other]) and all(map(is_period, difference))
        )
        earlier = [other for other_key, other in series if other_key < key]
        return earlier[-1] if earlier else series[0][1] if series else None

    def is_total(self, index: int) -> bool:
        labels = self._labels[index]
        return TOTAL in labels[-1] if labels else self._max_label_count > 0

    def compute_probabilities(
        self,
        weights: Mapping[str, float],
        required: Iterable[int],
        is_corroborated: Callable[[int], bool],
    ) -> dict[int, float]:
        """That the claim is about each entry, for those in `required` and the most likely ones."""
        count = len(self.terms)
        if count == 1:
            return {0: 1.0}
        indexes: Sequence[int] = range(count)
        if count > MAX_SCORED_ENTRIES:
            indexes = sorted({*required, *self._find_candidates(weights)})
        scores = [self._compute_score(index, weights, is_corroborated(index)) for index in indexes]
        best = max(scores)
        odds = [math.exp(score - best) + MIN_ODDS for score in scores]
        total = sum(odds) + (count - len(odds)) * min(odds)
        return {index: value / total for index, value in zip(indexes, odds, strict=True)}

    def compute_features(
        self, index: int, weights: Mapping[str, float], is_corroborated: bool
    ) -> Features:
        hits = rare_hits = title_hits = numeric_hits = rare_misses = 0.0
        labels, has_numeric_miss = self._labels[index], False
        for term in self.terms[index]:
            rarity = self._rarities[term]
            if weight := weights.get(term):
                hits += weight
                rare_hits += weight * rarity
                title_hits += weight * (term in self._title_terms)
                numeric_hits += weight * term[-1].isdigit()
            elif rarity and term not in self._implied_terms:
                rare_misses += rarity
                has_numeric_miss |= term[-1].isdigit()
        coverages, pair_hits = [0.0] * len(labels), 0.0
        if hits:
            coverages = [sum([weights.get(t, 0) for t in label]) / len(label) for label in labels]
            pair_hits = sum([weights.get(pair, 0) for pair in self._list_pairs(index)])
        return Features(
            hits,
            math.log1p(rare_hits),
            title_hits,
            numeric_hits,
            pair_hits,
            math.log1p(rare_misses),
            math.sumprod(coverages, coverages),
            coverages[-1] if labels else 0,
            self.is_total(index),
            self._max_label_count - len(labels),
            index == 0,
            index == len(self.terms) - 1,
            rare_hits / (rare_hits + rare_misses + COVERAGE_SMOOTHING),
            coverages.count(0),
            has_numeric_miss,
            is_corroborated,
        )

    def _is_implied(self, term: str) -> bool:
        """A sentence that names a month need not name its quarter, or the only year."""
        return get_category(term) == "quarter" or not self.is_distinctive(term)

    def _drop_implied(self, label: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(term for term in label if term not in self._implied_terms) or label

    def _compute_score(
        self, index: int, weights: Mapping[str, float], is_corroborated: bool
    ) -> float:
        """Cached by the weights of the entry's own terms, which most claims have in common."""
        if (keys := self._keys.get(index)) is None:
            keys = self._keys[index] = (*self.terms[index], *self._list_pairs(index))
        cache_key = (index, *map(weights.get, keys))
        if (score := self._scores.get(cache_key)) is None:
            features = self.compute_features(index, weights, is_corroborated=False)
            score = self._scores[cache_key] = math.sumprod(self._weights, features)
        return score + self._weights.is_corroborated * is_corroborated

    def _list_pairs(self, index: int) -> list[str]:
        return [f"{a} {b}" for label in self._labels[index] for a, b in pairwise(label)]

    def _find_candidates(self, weights: Mapping[str, float]) -> Iterable[int]:
        """The entries with the claim's rarest terms, narrowed by its other terms."""
        count = len(self.terms)
        terms = sorted(filter(self.is_distinctive, (*weights, TOTAL)))
        postings = sorted((self._postings[term] for term in terms), key=len)
        candidates = {0, 1, count - 1}
        for position, indexes in enumerate(postings):
            for other in postings[position + 1 :]:
                if len(indexes) > MAX_ENTRIES_PER_TERM:
                    indexes = indexes & other or indexes
            candidates.update(islice(indexes, MAX_ENTRIES_PER_TERM))
            if len(candidates) >= MAX_SCORED_ENTRIES:
                break
        return candidates
