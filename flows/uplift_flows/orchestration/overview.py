"""A program's or a portfolio's report, kept current as one artifact in the Prefect UI."""

import zlib
from dataclasses import dataclass, field
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterKey
from slugify import slugify

from uplift.report import markdown
from uplift_db.store import notices, scores
from uplift_flows.context import Context
from uplift_flows.steps.status import status


@dataclass
class Overview:
    name: str
    _state: object = None
    _opening: list[str] = field(default_factory=list)

    def refresh(self, context: Context) -> list[str]:
        """Returns what its deployments' descriptions say: a link to it, then its opening."""
        if (state := self._read_state(context)) != self._state:
            from uplift_flows.steps.report import document

            found = document(context, self.name)
            artifact = self._publish(markdown.of_document(found))
            # Relative, so that it holds wherever the UI is served from.
            link = (
                "**[Open the overview of "
                f"{markdown.escape(self.name)}](../../artifacts/artifact/{artifact})**"
            )
            self._opening = [link, *map(markdown.of_part, found.opening)]
            self._state = state
        return self._opening

    def _read_state(self, context: Context) -> object:
        """Cheap, and different whenever the report would be, or an hour has begun."""
        found = status(context, self.name)
        names = [self.name, *(each.program.name for each in found.programs)]
        with context.database.begin() as connection:
            said = [(notices.of(connection, n), scores.last_scored(connection, n)) for n in names]
        return found, said, context.database.now().replace(minute=0, second=0, microsecond=0)

    def _publish(self, text: str) -> UUID:
        slug = slugify(self.name)
        # Names that differ may have one slug.
        parts = [
            "uplift",
            slug,
            "" if slug == self.name else f"{zlib.crc32(self.name.encode()):x}",
            "overview",
        ]
        key, description = (
            "-".join(filter(None, parts)),
            f"Overview of {markdown.escape(self.name)}",
        )
        with get_client(sync_client=True) as client:
            own = ArtifactFilter(key=ArtifactFilterKey(any_=[key]))
            for artifact in client.read_artifacts(artifact_filter=own, limit=1):
                client.update_artifact(
                    artifact.id, ArtifactUpdate(data=text, description=description)
                )
                return artifact.id
            return client.create_artifact(
                ArtifactCreate(key=key, type="markdown", description=description, data=text)
            ).id
