"""Turns a `Question` into commands, each of which has been tried as far as its plan."""

import shlex
from collections.abc import Callable, Iterator, Sequence

from scitfds.errors import ScitfdsError, SourceError
from scitfds.planning.choices import Answer, Choices, Question
from scitfds.planning.planning import Layout, lay_out
from scitfds.planning.source import Source

# The words that come before the options, for the nth command.
Command = Callable[[int], Sequence[str]]
_MOST_FOLLOW_UPS = 2
_MOST_COMMANDS = 12


def lay_out_or_ask(source: Source, choices: Choices, command: Command) -> Layout:
    try:
        return lay_out(source, choices)
    except Question as asked:
        question = asked
    path, cause, _ = question.args
    failures: list[ScitfdsError] = []
    lines = []
    for number, (meaning, settled, layout) in enumerate(
        _working(source, choices, question.answers, failures)
    ):
        count = sum(layout.counts.values())
        words = shlex.join([*command(number), *settled.as_flags()])
        lines.append(f"  {count:,} example{'s' * (count != 1)}: {meaning}\n    {words}")
        if len(lines) == _MOST_COMMANDS:
            break
    if not lines:
        causes = [error for error in failures if isinstance(error, SourceError)]
        raise causes[0] if causes else SourceError(path, cause, "Convert them apart.")
    raise type(question)(path, cause, "Run the command for what you want:\n\n" + "\n".join(lines))


def _working(
    source: Source,
    choices: Choices,
    answers: Sequence[Answer],
    failures: list[ScitfdsError],
    depth: int = 0,
) -> Iterator[tuple[str, Choices, Layout]]:
    for answer in answers:
        try:
            settled = choices.changed(answer.changes)
            if settled != choices:
                yield answer.meaning, settled, lay_out(source, settled)
        except Question as follow_up:
            if depth < _MOST_FOLLOW_UPS:
                deeper = _working(source, settled, follow_up.answers, failures, depth + 1)
                yield from ((f"{answer.meaning}; {text}", *rest) for text, *rest in deeper)  # type: ignore[misc]
        except ScitfdsError as error:
            failures.append(error)
