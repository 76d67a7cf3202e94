from . import hdf5 as hdf5
from . import torch as torch
from . import transforms as transforms
from .building.builder import PartsBuilder as PartsBuilder
from .building.converted import convert as convert
from .building.plan import Plan as Plan
from .catalog.notebook import preview as preview
from .errors import ScitfdsError as ScitfdsError
from .errors import ScitfdsWarning as ScitfdsWarning
from .formats.parts import Part as Part
from .inplace.api import open as open
from .loading.api import batches as batches
from .loading.columns import columns as columns
from .loading.finishing.pad import Pad as Pad
from .loading.info import info as info
from .loading.order.patches import Patches as Patches
from .loading.order.windows import Windows as Windows
from .loading.statistics import statistics as statistics
from .tf.api import load as load
from .tf.constant import null_dataset as null_dataset
from .tf.data_sources import data_source as data_source
from .tf.foreign import load_records as load_records
from .tf.numpy_views import as_numpy as as_numpy

__version__: str
