"""What the converter tells its user."""


class ConversionError(Exception):
    """Something in the recipe, a checkpoint or the photographs that the user can mend."""


class ParityError(ConversionError):
    """No form of the models keeps PyTorch's decisions."""
