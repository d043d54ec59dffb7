"""Why a reply cannot be used."""


class Refusal(Exception):
    """The message goes back to the model, so it says what to do instead."""
