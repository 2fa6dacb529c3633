"""Running probes on checkpoints. `import vaeprobe` re-exports what is public."""

import lazy_loader

__getattr__ = lazy_loader.attach(__name__, ["explore"])[0]  # the one public name that is a module
