"""A fastai workbench for language-model research.

Each name is imported when it is first used, so that reading text never waits for torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
