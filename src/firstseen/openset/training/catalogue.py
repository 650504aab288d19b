"""The parts that a recipe can name, by role. Each is imported only when a recipe uses it."""

PARTS: dict[str, dict[str, str]] = {
    "oversampler": {
        "dcgan": "firstseen.openset.methods.sgan.fit:Dcgan",
        "duplication": "firstseen.openset.methods.cascade.fit:Duplication",
    },
    "classifier": {
        "forest": "firstseen.openset.methods.forest.fit:ForestTrainer",
        "mlp": "firstseen.openset.methods.mlp.fit:MlpTrainer",
        "coded": "firstseen.openset.methods.density.fit:CodedTrainer",
        "sgan": "firstseen.openset.methods.sgan.fit:SganTrainer",
        "cascade": "firstseen.openset.methods.cascade.fit:CascadeTrainer",
    },
    "gate": {
        "boxes": "firstseen.openset.methods.boxes.fit:BoxTrainer",
        "decoys": "firstseen.openset.methods.decoys.fit:DecoyTrainer",
        "node-ranges": "firstseen.openset.methods.ranges.fit:NodeRangeTrainer",
        "ranges": "firstseen.openset.methods.ranges.fit:RangeTrainer",
        "rivals": "firstseen.openset.methods.forest.fit:RivalTrainer",
        "bagged-doubt": "firstseen.openset.methods.forest.fit:BaggedDoubtTrainer",
        "tree-doubt": "firstseen.openset.methods.forest.fit:TreeDoubtTrainer",
        "doubt": "firstseen.openset.methods.doubt.fit:DoubtTrainer",
        "autoencoders": "firstseen.openset.methods.autoencoders.fit:AutoencoderTrainer",
        "gaussians": "firstseen.openset.methods.gaussians.fit:GaussianTrainer",
        "density": "firstseen.openset.methods.density.fit:DensityTrainer",
        "benign-doubt": "firstseen.openset.methods.sgan.fit:BenignDoubtTrainer",
    },
    "update": {
        "added-trees": "firstseen.openset.methods.forest.fit:AddedTrees",
        "distillation": "firstseen.openset.methods.mlp.distillation:Distillation",
        "relearning": "firstseen.openset.methods.density.fit:Relearning",
    },
}
