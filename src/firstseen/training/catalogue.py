"""The parts that a recipe can name, by role. Each is imported only when a recipe uses it."""

PARTS: dict[str, dict[str, str]] = {
    "oversampler": {
        "dcgan": "firstseen.training.gans:Dcgan",
        "duplication": "firstseen.training.cascade:Duplication",
    },
    "classifier": {
        "forest": "firstseen.training.forest:ForestTrainer",
        "mlp": "firstseen.training.mlp:MlpTrainer",
        "coded": "firstseen.training.density:CodedTrainer",
        "sgan": "firstseen.training.gans:SganTrainer",
        "cascade": "firstseen.training.cascade:CascadeTrainer",
    },
    "gate": {
        "boxes": "firstseen.training.boxes:BoxTrainer",
        "node-ranges": "firstseen.training.ranges:NodeRangeTrainer",
        "ranges": "firstseen.training.ranges:RangeTrainer",
        "rivals": "firstseen.training.forest:RivalTrainer",
        "tree-doubt": "firstseen.training.forest:TreeDoubtTrainer",
        "doubt": "firstseen.training.doubt:DoubtTrainer",
        "autoencoders": "firstseen.training.autoencoders:AutoencoderTrainer",
        "gaussians": "firstseen.training.gaussians:GaussianTrainer",
        "density": "firstseen.training.density:DensityTrainer",
        "benign-doubt": "firstseen.training.gans:BenignDoubtTrainer",
    },
    "update": {
        "added-trees": "firstseen.training.forest:AddedTrees",
        "distillation": "firstseen.training.distillation:Distillation",
        "relearning": "firstseen.training.density:Relearning",
    },
}
