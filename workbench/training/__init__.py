"""The fastai side: loaders, learners, callbacks and checkpoints."""
