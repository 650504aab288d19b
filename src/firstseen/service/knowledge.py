"""What a watch takes from the workspace, and a copy on its own disk for when the database is away."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from firstseen.app.workspace import Workspace
from firstseen.cohorts.features import reads_traffic
from firstseen.detection.builtin import builtin_model
from firstseen.detection.local import Exemption, LocalKnowledge, UsualLoad
from firstseen.files import replacing
from firstseen.openset import file
from firstseen.openset.detector import Detector
from firstseen.service.token import stored_token
from firstseen.workspace.versions import BUILT_IN

_COPY = "last-knowledge"


class _Described(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    version: int
    exemptions: list[Exemption]
    baseline: list[UsualLoad]
    token: str


@dataclass(frozen=True)
class Knowledge:
    version: int
    detector: Detector
    local: LocalKnowledge
    """The exceptions and the baseline. The rest comes from the settings."""
    token: str

    @staticmethod
    def of(workspace: Workspace) -> "Knowledge":
        model = workspace.models.active()
        return Knowledge(model.version.number, model.detector, workspace.local(), stored_token(workspace))

    def save_copy(self, folder: Path) -> None:
        described = _Described(
            version=self.version,
            exemptions=self.local.exemptions,
            baseline=self.local.baseline,
            token=self.token,
        )
        model = b"" if self.version == BUILT_IN else file.to_bytes(self.detector)
        with replacing(folder / _COPY) as draft:
            draft.touch(0o600)
            draft.write_bytes(described.model_dump_json().encode() + b"\n" + model)

    @staticmethod
    def load_copy(folder: Path) -> "Knowledge | None":
        """None if there is none that this release can use."""
        try:
            line, _, model = (folder / _COPY).read_bytes().partition(b"\n")
            described = _Described.model_validate_json(line)
            detector = file.from_bytes(model, name=_COPY) if model else builtin_model()
        except (OSError, ValueError):
            return None
        local = LocalKnowledge(exemptions=described.exemptions, baseline=described.baseline)
        return (
            Knowledge(described.version, detector, local, described.token)
            if reads_traffic(detector.schema)
            else None
        )
