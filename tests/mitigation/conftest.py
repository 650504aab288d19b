from tests.watching import isolated  # noqa: F401
