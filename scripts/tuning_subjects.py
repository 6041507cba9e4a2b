"""The subjects that constants may be fitted on. The benchmarks report on the others."""


def select_tuning_rows(table):
    """A manifest's train rows, or the subjects at even indices of any other table."""
    table = table.take(table.is_labeled_crop)
    if table.is_manifest:
        return table.filter_by("split", "train")
    return table.filter_by("user_id", *sorted(table.list_unique("user_id"))[::2])


def list_images(directory, parity, pattern="*/*"):
    """The images of the subjects at even (0: tuning) or odd (1: report) indices. London names subjects by file."""

    def get_subject(path):
        return path.name[:3] if "london" in directory.parts else path.parent.name

    paths = sorted(directory.glob(pattern))
    subjects = set(sorted(set(map(get_subject, paths)))[parity::2])
    return [path for path in paths if get_subject(path) in subjects]
