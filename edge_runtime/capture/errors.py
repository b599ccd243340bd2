"""The one way in which reading a capture goes wrong."""

from typing import Literal

Reason = Literal["not_an_image", "damaged", "too_large", "not_a_fundus", "unsupported"]


class Rejected(Exception):
    """A file that cannot be screened. `detail` is a sentence that names neither the file nor the patient.

    A file that is still being written is `damaged` too: whoever watches a folder tries it again.
    """

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def bare(self) -> "Rejected":
        """Fit to be kept as a value: a traceback would hold on to the whole file."""
        self.__cause__ = self.__context__ = None
        return self.with_traceback(None)
