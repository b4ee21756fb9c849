"""How a race test fails."""


class NeverFired(AssertionError):
    """A change was set up and its moment never came, so the test showed nothing."""
