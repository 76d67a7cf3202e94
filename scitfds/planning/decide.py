"""A `Conversion` for the user's choices, or a question with a command for each answer."""

import contextlib
import itertools
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence

from scitfds.errors import ScitfdsError, SourceError
from scitfds.planning import axis_offers, balance, grid_offers, offers, step_offers
from scitfds.planning.choices import Alternative, Ambiguity, Choices, SchemaMismatch
from scitfds.planning.conversion import Conversion, conversion_of
from scitfds.planning.example_size import TooLarge
from scitfds.planning.obstacles import way_for_photos, ways_around
from scitfds.planning.propose.beside import BESIDE, seem_beside
from scitfds.planning.ranking import Answer, is_likelier, ranked, transitions_first
from scitfds.planning.survey import Survey
from scitfds.support.garbage import without_collections

# The words that come before the options, for the nth command.
Command = Callable[[int], Sequence[str]]
# What to type for the nth answer.
Spelling = Callable[[int, Choices], str]
Offerer = Callable[[Survey, Choices, Conversion], Iterable[Alternative]]
_OTHER_EXAMPLES = (
    step_offers.steps,
    offers.other_examples,
    axis_offers.other_axis,
    grid_offers.tiles,
    grid_offers.last_year,
)
_MOST_FOLLOW_UPS = 2
_MOST_COMMANDS = 12
_MOST_TRIED = 48


def decide(survey: Survey, choices: Choices, command: Command, offer: bool = False) -> Conversion:
    """An `Ambiguity` gets a command for each alternative that works as far as its conversion.

    With `offer`, each also gets those for what may go with it.
    """
    return _decided(survey, choices, _in_a_shell(command), "Run the command", offer, False)


def decide_in_place(survey: Survey, choices: Choices, call: Callable[[Choices], str]) -> Conversion:
    """Like `decide`, with a Python call for each alternative, and examples of any size."""
    return _decided(survey, choices, lambda _, one: call(one), "Make the call", False, True)


def _in_a_shell(command: Command) -> Spelling:
    return lambda number, choices: shlex.join([*command(number), *choices.as_flags()])


@without_collections()
def _decided(
    survey: Survey, choices: Choices, spelling: Spelling, verb: str, offer: bool, any_size: bool
) -> Conversion:
    try:
        found = conversion_of(survey, choices, any_size=any_size)
    except SourceError as error:
        fault = error
    else:
        found.notices.extend(balance.missing_classes(found.tables, found.parts, found.labels))
        return found
    trials = _Trials(survey, any_size)
    beside = trials.beside(choices)
    misfit = next(iter(trials.failures), None)
    others = [*itertools.islice(trials.past(fault, choices), _MOST_COMMANDS)]
    answers = ranked(survey, [*beside, *trials.by_own_splits(choices, others), *others])
    failures = trials.failures
    path, cause, advice = fault.args
    last = fault if answers else [*failures, fault][0]
    if (for_photos := way_for_photos(survey, choices, last)) and not answers:
        raise SourceError(last.args[0], last.args[1], for_photos)
    if misfit and not beside and isinstance(fault, SchemaMismatch):
        cause += f". Nor do the files fit side by side: {misfit.args[0]}: {misfit.args[1]}"
    if offer:
        answers = list(itertools.islice(trials.with_offers(answers), _MOST_TRIED))
    if lines := _commands(transitions_first(answers), spelling):
        lead = f"{for_photos} Otherwise {verb.lower()}" if for_photos else verb
        remedy = "\n".join([f"{lead} for what you want:", "", *lines])
        if beside or isinstance(fault, Ambiguity):
            raise (Ambiguity if beside else type(fault))(path, cause, remedy)
        raise SchemaMismatch(path, cause, f"{advice} {remedy}")
    if not isinstance(fault, Ambiguity):
        raise fault
    if isinstance(fault, TooLarge):
        raise SourceError(*fault.args)
    raise failures[0] if failures else SourceError(path, cause, "Convert them apart.")


def offered(survey: Survey, choices: Choices, found: Conversion, command: Command) -> list[str]:
    """The commands for a source that raises no question."""
    answers = _Trials(survey).with_offers([Answer((), choices, found)])
    return _commands(answers, _in_a_shell(command))


class _Trials:
    """Plans alternatives in full, to find those that work."""

    def __init__(self, survey: Survey, any_size: bool = False) -> None:
        self._survey, self._any_size = survey, any_size
        self.failures: list[SourceError] = []

    def beside(self, choices: Choices) -> list[Answer]:
        """Files that do not fit end to end may fit side by side."""
        survey = self._survey
        with contextlib.suppress(SourceError):
            if len(survey.files.paths) > 1 and not choices.beside and seem_beside(survey):
                return list(self._working(choices, [BESIDE]))
        return []

    def by_own_splits(self, choices: Choices, answers: Sequence[Answer]) -> Iterator[Answer]:
        """What those leave out may be labels that only a split lacks."""
        for one in [one for one in answers if one.choices.skip != choices.skip][:1]:
            ways = offers.own_splits(self._survey, choices, one.conversion)
            yield from (a for a in self._working(choices, ways) if a.choices.skip == choices.skip)

    def past(
        self, fault: SourceError, tried: Choices, meanings: tuple[str, ...] = ()
    ) -> Iterator[Answer]:
        if isinstance(fault, Ambiguity):
            return self._working(tried, fault.alternatives, meanings)
        return self._working(tried, ways_around(self._survey, tried, fault), meanings)

    def _working(
        self, tried: Choices, alternatives: Iterable[Alternative], meanings: tuple[str, ...] = ()
    ) -> Iterator[Answer]:
        for meaning, changes in alternatives:
            so_far = (*meanings, meaning)
            try:
                if (settled := tried.changed(changes)) != tried:
                    found = conversion_of(self._survey, settled, any_size=self._any_size)
                    yield Answer(so_far, settled, found)
            except SourceError as fault:
                self.failures += [] if isinstance(fault, Ambiguity) else [fault]
                if len(meanings) < _MOST_FOLLOW_UPS:
                    yield from self.past(fault, settled, so_far)
            except ScitfdsError:
                continue

    def with_offers(self, answers: Sequence[Answer]) -> Iterator[Answer]:
        # Beside rows that an index ties together, other readings are only there to fall back on.
        are_tied = any(answer.choices.ragged for answer in answers)
        for plain in answers:
            full = plain
            for addition in offers.ADDITIONS:
                full = next(self._extended(full, [addition]), full)
            is_open = full.choices.ragged or not are_tied
            others = self._extended(full, _OTHER_EXAMPLES if is_open else ())
            shown = ranked(self._survey, [full, *others])
            yield from itertools.islice((one for one in shown if is_likelier(one, full)), 1)
            yield from (full, *shown, plain)

    def _extended(self, reading: Answer, offerers: Sequence[Offerer]) -> Iterator[Answer]:
        each = (offerer(self._survey, reading.choices, reading.conversion) for offerer in offerers)
        ways = {repr(way.changes): way for some in each for way in some}
        for one in self._working(reading.choices, ways.values()):
            yield one._replace(meanings=(*reading.meanings, *one.meanings))


def _commands(readings: Iterable[Answer], spelling: Spelling) -> list[str]:
    heads: dict[tuple[str, ...], tuple[str, Choices]] = {}
    for meanings, choices, found in readings:
        count = sum(found.counts.values())
        noun = "example" if count == 1 else "examples"
        head = f"{count:,} {noun}: {'; '.join(meanings) or 'as above'}."
        heads.setdefault(
            (*choices.as_flags(),), (f"{head} One example is {found.example}.", choices)
        )
        if len(heads) == _MOST_COMMANDS:
            break
    pairs = ((head, spelling(n, choices)) for n, (head, choices) in enumerate(heads.values()))
    return [line for head, typed in pairs for line in (f"  {head}", f"    {typed}")]
