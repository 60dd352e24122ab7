"""How long the randomised and the heavy tests go on."""

import os

SOAK = os.environ.get("MCAGENT_SOAK") == "1"
