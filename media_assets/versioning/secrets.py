"""What never counts toward a version: secrets, and what describes the machine."""

import os
import re
import sys
from collections.abc import Mapping

from media_assets.versioning.project import Codebase, is_installed, is_under, site_of

_SECRET = re.compile(r"(API_KEY|ACCESS_KEY|ACCESS_KEY_ID|TOKEN|SECRET|SECRET_KEY|PASSWORD)$", re.IGNORECASE)
_MACHINE = re.compile(
    r"PATH|HOME|HOSTNAME|TMPDIR|TMP|TEMP|USER|LOGNAME|PWD|SHELL|TERM|COLUMNS|LINES|VIRTUAL_ENV|\w+_(NUM|MAX)_THREADS"
    r"|(CUDA|XDG|LD|MALLOC|DAGSTER|MEDIA_ASSETS)_\w+|PYTHON\w+"
)
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)[^/\s]+@")
_CREDENTIALS = re.compile(
    r"/(\.aws|\.ssh|\.kube|\.azure|gcloud|\.?secrets)/|/\.(netrc|pgpass)$|\.(pem|key|p12)$"
    r"|(^|/)\.?((\w+[_.-])*(credentials?|secrets?|api.?key|service.?account|(access|auth|api|hf|refresh)[_-]token)"
    r"|token|password)(\.\w+)?$",
    re.IGNORECASE,
)
_CACHES = re.compile(r"/(\.cache|\.media_assets|Caches|__pycache__|\.git)(/|$)")
_SYSTEM = re.compile(
    r"/(proc|sys|dev|run|var/run|s?bin|lib|System|usr/(local/)?(lib|share|s?bin)"
    r"|etc/(ssl|pki|hosts|hostname|resolv\.conf|passwd|localtime|mime\.types|os-release))(/|$)"
)


def is_secret(variable: str) -> bool:
    return bool(_SECRET.search(variable))


def describes_machine(variable: str) -> bool:
    return bool(_MACHINE.fullmatch(variable))


def is_credentials(path: str) -> bool:
    return bool(_CREDENTIALS.search(path)) or (
        len(path) > 1 and os.environ.get("GOOGLE_APPLICATION_CREDENTIALS", "").endswith(path)
    )


def never_counts(path: str, project: Codebase) -> bool:
    """Whether a file is a credential, the system's or a library's. Where the project itself lies says nothing."""
    root = project.root
    if (site := site_of(path)) and path != site:
        package = path[len(site) + 1 :].partition("/")[0]
        if not project.owns({"__name__": package, "__file__": path}):
            return True
        root = site
    is_inside = len(root) > 1 and is_under(path, root)
    rest = path[len(root) :] if is_inside else path
    is_system = not is_inside and (_SYSTEM.match(path) or is_installed(os.path.dirname(path)))
    return bool(is_system or is_credentials(rest) or _CACHES.search(rest) or is_under(path, f"{sys.prefix}/bin"))


def dotenv_variables(path: str) -> Mapping[str, str | None]:
    if not os.path.isfile(path):
        return {}
    import dotenv

    return dotenv.dotenv_values(path)


class Mask:
    """Takes today's secrets out of text."""

    def __init__(self) -> None:
        variables = [*os.environ.items(), *dotenv_variables(".env").items()]
        self._names = {
            value: name for name, value in sorted(variables, key=lambda each: each[0]) if value and is_secret(name)
        }
        secrets = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._secrets = re.compile(rf"(?<![^\W_])({secrets})(?![^\W_])") if secrets else None

    def __call__(self, text: str) -> str:
        text = without_password(text)
        return self._secrets.sub(lambda found: f"<{self._names[found[0]]}>", text) if self._secrets else text


def without_password(text: str) -> str:
    return _URL_PASSWORD.sub(r"\1@", text) if "://" in text else text
