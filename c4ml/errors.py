"""Everything a user can get wrong, with the exit status the command line gives it."""


class C4mlError(Exception):
    """Bad input or usage."""

    exit_status = 2


class HardwareError(C4mlError):
    """The hardware failed a check."""

    exit_status = 1

    def __init__(self, message: str, report: object = None) -> None:
        super().__init__(message)
        self.report = report


class ToolError(C4mlError):
    """An outside tool is missing or failed."""

    exit_status = 3


class UnsupportedError(C4mlError):
    """Raised where the node is not known. The pass that catches it adds the node's name."""
