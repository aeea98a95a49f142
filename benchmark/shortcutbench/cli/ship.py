def pick() -> None:
    raise NotImplementedError


def export() -> None:
    raise NotImplementedError


def predict() -> None:
    raise NotImplementedError
