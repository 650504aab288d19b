"""The parts that a recipe can name, by role. Each is imported only when a recipe uses it."""

PARTS: dict[str, dict[str, str]] = {
    "oversampler": {},
    "classifier": {
        "mlp": "firstseen.training.mlp:MlpTrainer",
    },
    "gate": {
        "doubt": "firstseen.training.doubt:DoubtTrainer",
        "autoencoders": "firstseen.training.autoencoders:AutoencoderTrainer",
        "gaussians": "firstseen.training.gaussians:GaussianTrainer",
    },
    "update": {
        "distillation": "firstseen.training.distillation:Distillation",
    },
}
