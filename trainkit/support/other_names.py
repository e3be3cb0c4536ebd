"""What Keras and other tools call the things that trainkit has, so that an error can give our spelling."""

from collections.abc import Collection

# No measure of spelling distance would find these. They are in lower case, and some have more than one meaning.
_OUR_NAMES = {
    "dense": "Linear",
    "globalaveragepooling2d": "AdaptiveAvgPool2d",
    "filters": "out_channels",
    "units": "out_features",
    "pool_size": "kernel_size",
    "strides": "stride",
    "use_bias": "bias",
    "rate": "p",
    "learning_rate": "lr",
    "epsilon": "eps",
    **dict.fromkeys(("beta_1", "beta_2"), "betas"),
    **dict.fromkeys(("test", "validation", "validation_split", "validation_data"), "val"),
    "x": "train data",
    "initial_epoch": "resume",
    "criterion": "loss",
    **dict.fromkeys(("name", "class", "kind", "_target_"), "type"),
    **dict.fromkeys(("sparse_categorical_crossentropy", "sparsecategoricalcrossentropy"), "CrossEntropyLoss"),
    **dict.fromkeys(("categorical_crossentropy", "categoricalcrossentropy"), "CrossEntropyLoss"),
    **dict.fromkeys(("binary_crossentropy", "binarycrossentropy"), "BCEWithLogitsLoss"),
    **dict.fromkeys(("mse", "mean_squared_error", "meansquarederror"), "MSELoss rmse"),
    **dict.fromkeys(("mae", "mean_absolute_error", "meanabsoluteerror"), "L1Loss mae"),
    **dict.fromkeys(("acc", "sparse_categorical_accuracy", "categorical_accuracy", "binary_accuracy"), "accuracy"),
    "cosinedecay": "CosineAnnealingLR",
    "exponentialdecay": "ExponentialLR",
}

# What to write in place of a method that Keras's models have.
_TRAINER = "trainer = tk.Trainer(model, 'CrossEntropyLoss', 'adam', metrics=['accuracy'])"
MODEL_METHODS = {
    "compile": _TRAINER,
    "fit": f"{_TRAINER}, then trainer.fit(x, y, val=0.1, epochs=5)",
    "evaluate": f"{_TRAINER}, then trainer.evaluate(x, y)",
    "predict": "tk.Trainer(model).predict(x)",
    "summary": "print(tk.summary(model, input_shape))",
    "save": "tk.save(model, 'model.safetensors')",
}


# What to write in place of an argument of Keras's `fit`, `evaluate` or `predict` that has no plain counterpart.
TRAINER_ARGUMENTS = {
    **dict.fromkeys(("x", "y"), "give the data by position, as in fit(x, y) or predict(x)"),
    "verbose": "write tk.Trainer(..., verbose=False)",
    "steps_per_epoch": "give a DataLoader a WeightedRandomSampler(weights, num_samples=...)",
}

# What to write in place of a Keras callback whose work is done otherwise here. The names are in lower case.
CALLBACKS = {
    **dict.fromkeys(("modelcheckpoint", "csvlogger", "backupandrestore"), "tk.Trainer(..., out='runs/NAME')"),
    **dict.fromkeys(("reducelronplateau", "learningratescheduler"), "tk.Trainer(..., schedule=...)"),
}


def our_name_for(name: str, choices: Collection[str]) -> str | None:
    """Return the one of `choices` that another tool calls `name`, if there is one."""
    return next((ours for ours in _OUR_NAMES.get(name.lower(), "").split() if ours in choices), None)
