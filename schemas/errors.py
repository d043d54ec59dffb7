"""The errors that a user sees as a message. Each says what happened, where, and what to do."""


class RungError(Exception):
    exit_status: int

    def __init__(self, problem: str, fix: str | None = None) -> None:
        super().__init__(f"{problem}; {fix}" if fix else problem)
        self.problem = problem
        self.fix = fix


class NoResult(RungError):
    """There is no patch to give, or it no longer applies."""

    exit_status = 1


class BadInput(RungError):
    """The user can fix it by changing what they gave."""

    exit_status = 2


class Unavailable(RungError):
    """A server, program or model could not run."""

    exit_status = 3
