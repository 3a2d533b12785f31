import subprocess
import sys

SCRIPT = """
import sys
from crossbrain.app import startup

startup.import_sklearn_base()
from sklearn.base import BaseEstimator
assert "scipy.stats" not in sys.modules

from sklearn.utils import fixes
assert fixes.scipy.stats.rankdata([3, 1]).tolist() == [2, 1]

sys.modules["colorsys"] = startup._StandIn("colorsys")
from colorsys import rgb_to_hsv
assert rgb_to_hsv(0, 0, 1)[2] == 1 and type(sys.modules["colorsys"]) is type(sys)
"""


def test_statistics_are_imported_only_once_they_are_used():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
