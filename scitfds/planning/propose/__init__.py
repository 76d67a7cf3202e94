"""The second stage: what one example is, in files of tables, of frames or of arrays."""

from scitfds.errors import UsageError
from scitfds.formats import registry
from scitfds.planning import names
from scitfds.planning.choices import Choices
from scitfds.planning.propose.arrays import propose_arrays
from scitfds.planning.propose.proposal import Partition, Proposal
from scitfds.planning.propose.splits import DEFAULT, split_of_file
from scitfds.planning.propose.tables import propose_frames, propose_tables
from scitfds.planning.survey import Survey


def propose(survey: Survey, choices: Choices) -> Proposal:
    """The one plausible reading that `choices` allow. Raises an `Ambiguity` if there are more."""
    format = survey.files.format
    for other in registry.FORMATS:
        given = choices.format_options.get(other.options.key) if other.options else None
        if given and other.name != format.name:
            flag = next(iter(given))
            raise UsageError(f"--{flag} is for {other.name} files, not {format.name}. Drop it.")
    proposal = Proposal(choices)
    marked = {name: None if choices.no_splits else split_of_file(name) for name in survey.contents}
    files = [
        Partition(contents, name, name, marked[name] or DEFAULT, proposal.choose_arrays(contents))
        for name, contents in survey.contents.items()
    ]
    if not (propose_tables(proposal, files, format.name) or propose_frames(proposal, files)):
        propose_arrays(proposal, files)
    proposal.notices += survey.notices
    unmarked = [name for name, split in marked.items() if split is None]
    if 0 < len(unmarked) < len(marked):
        proposal.notices.append(f"No split is named in {names.listed(unmarked)}: taken as train.")
    return proposal
