"""What the service says to an agent. /openapi.json describes each member."""

from typing import Literal

from pydantic import BaseModel, Field, JsonValue

JsonObject = dict[str, JsonValue]


class Reply(BaseModel, frozen=True):
    pass


class Allowed(Reply, frozen=True):
    """The call may run. arguments has each handle replaced by its text: it is for the tool, never for the model."""

    decision: Literal["allow"]
    call: str
    arguments: JsonObject = Field(repr=False)


class WouldPass(Reply, frozen=True):
    decision: Literal["allow"]


class Held(Reply, frozen=True):
    """The call waits for a person, or they declined it. The model may see reason."""

    decision: Literal["held"]
    approval: str
    reason: str
    declined: bool = False


class Text(Reply, frozen=True):
    type: Literal["text"]
    text: str


class Media(Reply, frozen=True):
    type: Literal["image", "audio"]
    data: str
    mime_type: str = Field(alias="mimeType")


class Blob(Reply, frozen=True):
    blob: str
    mime_type: str = Field("application/octet-stream", alias="mimeType")


class Resource(Reply, frozen=True):
    type: Literal["resource"]
    resource: Blob


class Result(Reply, frozen=True):
    content: list[Text | Media | Resource]
    is_error: bool = Field(False, alias="isError")


class Admitted(Reply, frozen=True):
    """What the model may see of an output: a frame, a cleared value, or a notice with a handle."""

    call: str
    verdict: str
    taint: str
    result: Result

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.result.content if isinstance(block, Text))

    @property
    def is_text(self) -> bool:
        return all(isinstance(block, Text) for block in self.result.content)
