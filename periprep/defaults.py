"""Default values shared by the command line and the Python API."""

CROP_DIRECTORY = "out"
MANIFEST_PATH = "manifest.parquet"
EMBEDDINGS_PATH = "embeddings.parquet"
ABLATION_DIRECTORY = "ablation"
COMPARISON_DIRECTORY = "comparison"
DEMO_DIRECTORY = "periprep-demo"
TEST_FRACTION = 0.2
CROP_SIZE = 112
FRAME_COUNT = 3
BACKBONE = "resnet18"
CACHE_MB = 2048
FMR = 0.001
