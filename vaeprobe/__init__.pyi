from . import remedies as remedies
from .adapters.wrapping import Batch as Batch, wrap as wrap
from .api import explore as explore
from .api.comparing import compare as compare
from .api.doctor import check_adapter as check_adapter, doctor as doctor
from .api.gating import run_gate as run_gate
from .api.live import measure as measure
from .api.loading import load as load
from .api.options import Options as Options
from .api.probes import (
    agreement as agreement,
    budget as budget,
    content as content,
    dataset as dataset,
    export as export,
    likelihood as likelihood,
    locality as locality,
    memorization as memorization,
    paraphrase as paraphrase,
    pooling as pooling,
    position as position,
    report as report,
    robustness as robustness,
    run_probe as run_probe,
    saliency as saliency,
    samples as samples,
    ssl as ssl,
    verdict as verdict,
)
from .api.reports import (
    Comparison as Comparison,
    GateReport as GateReport,
    Report as Report,
    read_report as read_report,
)
from .api.training import train as train
from .corpus import Corpus as Corpus, Document as Document, read_corpus as read_corpus
from .protocols import (
    END as END,
    Design as Design,
    Encoder as Encoder,
    LatentSampler as LatentSampler,
    Model as Model,
    ModelInfo as ModelInfo,
    ParallelDecoder as ParallelDecoder,
    Posterior as Posterior,
    Prior as Prior,
    Scorer as Scorer,
    States as States,
    StateViewer as StateViewer,
    StepDecoder as StepDecoder,
    Targets as Targets,
    TextGenerator as TextGenerator,
    Tokenizer as Tokenizer,
    Tokens as Tokens,
    TokenSpace as TokenSpace,
)
from .protocols.bags import BagModel as BagModel, NeighbourViewer as NeighbourViewer
from .protocols.codebook import Quantised as Quantised
from .protocols.distributions import Slots as Slots
from .protocols.gradients import (
    Traced as Traced,
    TracedEncoder as TracedEncoder,
    TracedScorer as TracedScorer,
)
from .protocols.sphere import VonMisesFisher as VonMisesFisher
from .results import Metric as Metric, Run as Run
from .sweep import run_sweep as run_sweep
from .utils.errors import (
    CannotRunError as CannotRunError,
    CheckFailedError as CheckFailedError,
    InputError as InputError,
    ProbeError as ProbeError,
)
from .utils.version import __version__ as __version__
