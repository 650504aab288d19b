"""The only classes that a model file can name. A name and its fields are part of the file format."""

FITTED_PARTS = {
    "schema": "firstseen.rows:Schema",
    "rows": "firstseen.rows:Rows",
    "encoder": "firstseen.model.encoding:Encoder",
    "vocabulary": "firstseen.model.encoding:Vocabulary",
    "binding": "firstseen.model.binding:Binding",
    "hierarchy": "firstseen.model.hierarchy:Hierarchy",
    "tail": "firstseen.model.calibration:Tail",
    "calibration": "firstseen.model.calibration:Calibration",
    "panel": "firstseen.model.detector:Panel",
    "replay": "firstseen.model.detector:Replay",
    "mlp": "firstseen.model.networks:Mlp",
    "doubt": "firstseen.model.gates:Doubt",
    "autoencoders": "firstseen.model.gates:Autoencoders",
    "gaussians": "firstseen.model.gates:Gaussians",
    "sliced-flow": "firstseen.model.sliced_flow:SlicedFlow",
    "coded": "firstseen.model.coded:CodedNetwork",
    "density": "firstseen.model.coded:Density",
    "discriminator": "firstseen.model.images:Discriminator",
    "benign-doubt": "firstseen.model.images:BenignDoubt",
    "cascade": "firstseen.model.cascade:Cascade",
}
