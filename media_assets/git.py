"""Which commit of the user's project is running."""

import re
import subprocess


def git_commit() -> str | None:
    """That of the working directory, with `-dirty` after it if tracked files differ. None outside a repository."""
    command = ("git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no")
    try:
        status = subprocess.run(command, capture_output=True, check=True, stdin=subprocess.DEVNULL, timeout=10).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    commit = re.search(rb"^# branch\.oid ([0-9a-f]+)$", status, re.MULTILINE)
    return commit[1].decode() + ("-dirty" if re.search(rb"^[^#]", status, re.MULTILINE) else "") if commit else None
