"""Train and run checkpoints on a worker. Only the child processes in `program` import torch."""
