"""What people call episodes, and the flags on their first and last rows."""

import re

EPISODE = "(episode|ep|traj|trajectory|rollout|demo|sequence|seq|trial|run|sim|simulation|series)"
_FLAG = f"(_step|_flag|_(of_|in_)?{EPISODE})?"
START_FLAG = re.compile(
    rf"(is_)?({EPISODE}_)?(start|first|begin|reset|init|new_{EPISODE})s?{_FLAG}"
)
END_FLAG = re.compile(
    rf"(is_)?({EPISODE}_)?(done|end|last|terminal|terminated|termination|truncated|truncation"
    rf"|timeout)s?{_FLAG}"
)


def words_of(name: str) -> str:
    """`obs/EpisodeID` and `next.done` as `episode_id` and `done`."""
    last = re.split(r"[/@.]", name)[-1]
    return "_".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", last)).lower()
