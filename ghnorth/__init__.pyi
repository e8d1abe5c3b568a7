from .api import Comparison as Comparison
from .api import RunFailed as RunFailed
from .api import bench as bench
from .api import compare as compare
from .api import controller as controller
from .api import load as load
from .api import run as run
from .api import sweep as sweep
from .controllers.custom.bridge import Bridge as Bridge
from .controllers.planning.receding_horizon import Planner as Planner
from .controllers.planning.zone_estimate import ZoneEstimate as ZoneEstimate
from .environment.greenhouse import Greenhouse as Greenhouse
from .environment.notes import Event as Event
from .environment.notes import Note as Note
from .environment.notes import Reading as Reading
from .environment.notes import WorkRule as WorkRule
from .environment.site import Site as Site
from .environment.tools.tool import Refusal as Refusal
from .errors import InputError as InputError
from .gym_env import GreenhouseEnv as GreenhouseEnv
from .messages import Message as Message
from .messages import system as system
from .messages import tool_result as tool_result
from .messages import user as user
from .models.metered import Model as Model
from .trace import Ending as Ending

__version__: str
GC_THRESHOLD: int
