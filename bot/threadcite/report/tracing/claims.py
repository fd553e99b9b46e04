"""A claim is a figure with the terms that say what it is about, weighted by their distance."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from threadcite.report.tracing.clauses import SentenceStructure
from threadcite.report.tracing.numbers import Figure, Unit
from threadcite.report.tracing.sentences import MAX_CONTEXT_CHARACTERS, Sentence
from threadcite.report.tracing.terms import extract_terms, is_period, iter_terms

# A term's weight is 1 in a table cell's row label and header.
TOPIC_WEIGHT = 0.7
PREVIOUS_SENTENCE_WEIGHT = 0.2
HEADING_WEIGHT = 0.15
MAX_NEIGHBOURS = 2  # On each side.

_NAME_PAIR = re.compile(r"\b(?=([A-Z][a-z]+ [A-Z][a-z]+))")


@dataclass(frozen=True, slots=True)
class Claim:
    figure: Figure
    sentence: Sentence
    weights: Mapping[str, float]  # Of terms, and of pairs of adjacent terms.
    own_terms: frozenset[str]  # Those with weight 1.
    sentence_terms: frozenset[str]
    names: Sequence[tuple[str, ...]]  # The terms of capitalised pairs, such as "West Virginia".
    neighbours: Sequence[Figure]  # The nearest other figures of the sentence.

    @property
    def excerpt(self) -> str:
        return self.sentence.get_excerpt(self.figure.start, self.figure.end)


def extract_claims(sentence: Sentence, figures: Sequence[Figure]) -> Iterator[Claim]:
    text = sentence.text[: figures[-1].end + MAX_CONTEXT_CHARACTERS]
    structure = SentenceStructure(text, figures)
    tokens = _list_tokens(text, figures)
    offsets = [offset for _, offset in tokens]
    labels = extract_terms(sentence.labels)
    context = _compute_context_weights(sentence)
    for index, figure in enumerate(figures):
        start = max(figure.start - MAX_CONTEXT_CHARACTERS, 0)
        end = figure.end + MAX_CONTEXT_CHARACTERS
        weights, terms, previous = dict(context), set(labels), ""
        for term, offset in tokens[bisect_left(offsets, start) : bisect_left(offsets, end)]:
            if _is_relevant(term, offset, figure):
                weight = structure.compute_weight(offset, figure)
                for key in (term, f"{previous} {term}"):
                    if weight > weights.get(key, 0):
                        weights[key] = weight
                terms.add(term)
                previous = term
        nearest = figures[max(index - MAX_NEIGHBOURS, 0) : index + MAX_NEIGHBOURS + 1]
        yield Claim(
            figure,
            sentence,
            weights,
            frozenset(term for term in terms if weights[term] == 1),
            frozenset(terms),
            [extract_terms(pair) for pair in _NAME_PAIR.findall(text, start, end)],
            [other for other in nearest if other is not figure],
        )


def _list_tokens(text: str, figures: Sequence[Figure]) -> list[tuple[str, int]]:
    """A bare number can be a label, as in "10 km". A number with a unit cannot."""
    quantities = {i for f in figures if f.unit is not Unit.NONE for i in range(f.start, f.end)}
    return [(t, at) for t, at in iter_terms(text) if not (at in quantities and t[0].isdigit())]


def _compute_context_weights(sentence: Sentence) -> dict[str, float]:
    labels = extract_terms(sentence.labels)
    return (
        dict.fromkeys(extract_terms(sentence.heading), HEADING_WEIGHT)
        | dict.fromkeys(extract_terms(sentence.previous), PREVIOUS_SENTENCE_WEIGHT)
        | dict.fromkeys(extract_terms(sentence.topic), TOPIC_WEIGHT)
        | dict.fromkeys([*labels, *map(" ".join, pairwise(labels))], 1.0)
    )


def _is_relevant(term: str, offset: int, figure: Figure) -> bool:
    if offset < figure.start:  # In "May sales rose from 40", May is not the period of 40.
        return not (figure.is_baseline and is_period(term))
    return offset >= figure.end or not term[0].isdigit()
