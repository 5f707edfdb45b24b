"""From a folder of files to checked cases and their folds."""
