"""How the sensor stands, for a watcher that shares its work."""

from collections.abc import Callable

import dagster as dg

from media_assets.orchestration import unofficial
from media_assets.orchestration.automation.launches import code_tags
from media_assets.orchestration.automation.sensors import SENSOR, code_digest
from media_assets.pipeline.polling import Memory
from media_assets.pipeline.project import Project


class SensorStatus:
    """In `$DAGSTER_HOME`. That also remembers other code locations, whose sensors have not ticked `since`."""

    def __init__(self, since: float) -> None:
        self._instance, self._since = dg.DagsterInstance.get(), since

    def code(self) -> str:
        """A digest of the code that it has loaded, or nothing while it is off."""
        return Memory.in_cursor(unofficial.running_sensors_cursor(self._instance, SENSOR, self._since)).code

    def is_on_for(self, project: Project, on_other_code: Callable[[], object]) -> Callable[[], bool]:
        """Like an automatic run, the watcher builds only the code that the code location has loaded."""
        ours = code_digest(code_tags(project))

        def is_on() -> bool:
            if (loaded := self.code()) not in ("", ours):
                on_other_code()
            return loaded == ours

        return is_on
