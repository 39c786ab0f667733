from . import (
    curves as curves,
    dirichlet as dirichlet,
    embeddings as embeddings,
    metrics as metrics,
    stats as stats,
    weights as weights,
)
from .api import evaluate as evaluate, load as load, run as run
from .common.errors import BenchError as BenchError
from .core.augmentation import Augmentation as Augmentation
from .core.backbone import Backbone as Backbone
from .core.blocks import (
    Cell as Cell,
    Column as Column,
    Figure as Figure,
    Table as Table,
    Text as Text,
    Widget as Widget,
)
from .core.calibration import Calibrator as Calibrator, Conformal as Conformal
from .core.derived import Basis as Basis, Derived as Derived, Detector as Detector, FitData as FitData
from .core.families import Family as Family
from .core.method import Batch as Batch, Method as Method, SoftmaxMethod as SoftmaxMethod
from .core.metric import Metric as Metric
from .core.network import Network as Network
from .core.pair import Images as Images, Pair as Pair, TextPair as TextPair
from .core.parameters import parameter as parameter, tunable as tunable
from .core.prediction import Prediction as Prediction
from .core.predictions import Predictions as Predictions
from .core.roles import Role as Role, Selection as Selection
from .reporting import figures as figures, tables as tables, widgets as widgets, wording as wording
from .reporting.sections import Question as Question, Report as Report
from .results.comparisons import Comparison as Comparison
from .results.results import Results as Results
from .results.rows import Row as Row
from .results.runs import Run as Run
from .shipping.classifier import Classifier as Classifier, load_model as load_model
from .shipping.runtime import Answer as Answer
from .store.searches import Search as Search

__version__: str
