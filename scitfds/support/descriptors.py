"""All that keeps files open between reads shares one part of what the process may have open."""

import resource

# With the files that libraries hold for a moment, this stays under a quarter.
_SHARE, _MOST = 7 / 32, 4096
held: set[int] = set()


def room() -> int:
    """How many more may be `held`."""
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return (_MOST if soft == resource.RLIM_INFINITY else min(int(soft * _SHARE), _MOST)) - len(held)
