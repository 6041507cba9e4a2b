"""Prints what bob's and pyeer's own readers make of the score files in a directory."""

import importlib.util
import json
import runpy
import sys
from pathlib import Path

import bob.measure
import pyeer.eer_info

directory = Path(sys.argv[1])
# By its path: importing the package would also import its trainers, and all that they need.
package = Path(importlib.util.find_spec("bob.bio.base").origin).parent
impostor, genuine = runpy.run_path(str(package / "score" / "load.py"))["split_csv_scores"](
    str(directory / "scores.csv")
)
read_line = vars(pyeer.eer_info)["__get_score"]
mated, non_mated = (
    [*map(read_line, (directory / name).read_text().splitlines())] for name in ("genuine.txt", "impostor.txt")
)
stats = pyeer.eer_info.get_eer_stats(mated, non_mated)
results = {
    "bob": {"genuine": len(genuine), "impostor": len(impostor), "eer": bob.measure.eer(impostor, genuine)},
    "pyeer": {
        "genuine": len(mated),
        "impostor": len(non_mated),
        "eer": stats.eer,
        "auc": stats.auc,
        "d": stats.decidability,
    },
}
print(json.dumps(results))
