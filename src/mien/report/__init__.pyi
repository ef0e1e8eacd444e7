from .comparison import of_comparison as of_comparison
from .content import Report as Report
from .model import of_model as of_model
