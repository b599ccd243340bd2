"""The one way in which a study goes wrong."""


class StudyError(ValueError):
    """Labels, results or options that cannot make a study. The message names the cause and the cure."""
