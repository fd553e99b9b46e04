"""The errors that the store raises."""


class StoreUnavailableError(Exception):
    """The database cannot be reached or written. The query may or may not have been committed."""


class UncommittedError(Exception):
    """The database failed before the commit, so the transaction had no effect."""


class NewerSchemaError(Exception):
    def __init__(self, revision: str, latest_known_revision: str) -> None:
        super().__init__(
            f"The database has schema {revision}, written by a newer threadcite; this one knows"
            f" up to {latest_known_revision}. Upgrade threadcite, or restore a backup. Nothing was"
            " changed."
        )
