"""A `Conversion` for the user's choices, or a question with a command for each answer."""

import contextlib
import functools
import itertools
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from scitfds.errors import ScitfdsError, SourceError
from scitfds.planning import balance, offers
from scitfds.planning.choices import Alternative, Ambiguity, Choices
from scitfds.planning.conversion import Conversion, conversion_of
from scitfds.planning.example_size import TooLarge
from scitfds.planning.propose.beside import BESIDE, seem_beside
from scitfds.planning.survey import Survey
from scitfds.support.garbage import without_collections

# The words that come before the options, for the nth command.
Command = Callable[[int], Sequence[str]]
# What to type for the nth answer.
Spelling = Callable[[int, Choices], str]
Planner = Callable[[Choices], Conversion]
_MOST_FOLLOW_UPS = 2
_MOST_COMMANDS = 12


class Answer(NamedTuple):
    """Choices that work, and how they were reached."""

    meanings: tuple[str, ...]
    choices: Choices
    conversion: Conversion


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
    plan = functools.partial(conversion_of, survey, any_size=any_size)
    try:
        found = plan(choices)
    except SourceError as error:
        fault = error
    else:
        found.notices.extend(balance.missing_classes(found.tables, found.parts, found.labels))
        return found
    failures: list[SourceError] = []
    beside = _beside(survey, plan, choices, failures)
    if not (beside or isinstance(fault, Ambiguity)):
        raise fault
    ways = fault.alternatives if isinstance(fault, Ambiguity) else []
    readings: Iterable[Answer] = itertools.chain(beside, _working(plan, choices, ways, failures))
    if offer:
        readings = (one for reading in readings for one in _with_offers(survey, plan, reading))
    path, cause, _ = fault.args
    if lines := _commands(readings, spelling):
        remedy = "\n".join([f"{verb} for what you want:", "", *lines])
        raise (Ambiguity if beside else type(fault))(path, cause, remedy)
    if isinstance(fault, TooLarge):
        raise SourceError(*fault.args)
    raise failures[0] if failures else SourceError(path, cause, "Convert them apart.")


def offered(survey: Survey, choices: Choices, found: Conversion, command: Command) -> list[str]:
    """The commands for a source that raises no question."""
    plan = functools.partial(conversion_of, survey)
    return _commands(_with_offers(survey, plan, Answer((), choices, found)), _in_a_shell(command))


def _beside(
    survey: Survey, plan: Planner, choices: Choices, failures: list[SourceError]
) -> list[Answer]:
    """Files that do not fit end to end may fit side by side."""
    with contextlib.suppress(SourceError):
        if len(survey.files.paths) > 1 and not choices.beside and seem_beside(survey):
            return list(_working(plan, choices, [BESIDE], failures))
    return []


def _working(
    plan: Planner,
    tried: Choices,
    alternatives: Iterable[Alternative],
    failures: list[SourceError],
    meanings: tuple[str, ...] = (),
) -> Iterator[Answer]:
    for meaning, changes in alternatives:
        so_far = (*meanings, meaning)
        try:
            if (settled := tried.changed(changes)) != tried:
                yield Answer(so_far, settled, plan(settled))
        except Ambiguity as follow_up:
            if len(meanings) < _MOST_FOLLOW_UPS:
                yield from _working(plan, settled, follow_up.alternatives, failures, so_far)
        except ScitfdsError as error:
            failures.extend([error] if isinstance(error, SourceError) else [])


def _with_offers(survey: Survey, plan: Planner, plain: Answer) -> Iterator[Answer]:
    def extended(reading: Answer, ways: Iterable[Alternative]) -> Iterator[Answer]:
        for one in _working(plan, reading.choices, ways, []):
            yield one._replace(meanings=(*reading.meanings, *one.meanings))

    full = plain
    for addition in offers.ADDITIONS:
        full = next(extended(full, addition(survey, full.choices, full.conversion)), full)
    yield full
    yield from extended(full, offers.other_examples(survey, full.choices, full.conversion))
    yield plain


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
