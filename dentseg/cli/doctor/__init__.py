"""Whether this computer can run a `train` command, and how long a fold would take."""
