"""Every stored file: its keys, its format version and its migrations."""
