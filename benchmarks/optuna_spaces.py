"""A space of this library as an Optuna user would write it."""


def suggested(space, trial):
    """The space's arguments, chosen by Optuna. Numbers in a list go by their index, so that it knows their order."""

    def choose(name, options=None, *, low=None, high=None, log=False):
        if options is None:
            return (trial.suggest_int if isinstance(low, int) else trial.suggest_float)(name, low, high, log=log)
        if isinstance(options[0], str):
            return trial.suggest_categorical(name, options)
        return options[trial.suggest_int(name, 0, len(options) - 1)]

    return space(choose)
