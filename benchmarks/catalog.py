"""Which of the models in models.py are compared, and under which headings."""

GROUPS = {
    "Small models": [
        "small-affine",
        "small-mlp",
        "small-loop",
        "small-lstm",
        "small-gru",
        "small-cnn",
        "small-birnn",
        "small-dilated",
    ],
    "Strings": [
        "small-tabular",
        "small-text",
        "small-example",
        "batch-tabular",
        "batch-text",
        "batch-ngrams",
    ],
    "Elementwise": ["batch-formula", "batch-haversine", "batch-focal"],
    "Dense networks": [
        "dense-mlp",
        "dense-mobilenetv2",
        "dense-resnet50",
        "dense-transformer",
        "dense-efficientnetb0",
        "dense-unet",
    ],
}
START_UP = ["small-mlp", "dense-resnet50"]
