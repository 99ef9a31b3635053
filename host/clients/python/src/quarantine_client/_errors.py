class QuarantineError(RuntimeError):
    """The service refused a request or could not be reached, or the library was misused.

    status is the HTTP status, if there was a reply. The message quotes no tool's text and no token.
    It is a RuntimeError so that LangGraph's default retry policy does not repeat a tool that has run.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
