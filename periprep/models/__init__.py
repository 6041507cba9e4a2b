"""The embedding network and its runtimes."""
