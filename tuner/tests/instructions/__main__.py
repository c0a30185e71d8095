"""`python -m tuner.tests.instructions` records a digest of a Hopper card's answer to each exact form."""

from textwrap import fill

from tuner.devices.cuda import open_gpu
from tuner.devices.cuda.card import cards
from tuner.tests.instructions import ANSWERS, EXACT, digest, probes, run

gpu = open_gpu(cards()[0])
every = [probe for family in EXACT for probe in probes(family)]
digests = " ".join(map(digest, every, run(gpu, every)))
ANSWERS.write_text(f"# Recorded on an {gpu.card.name} by __main__.py\n{fill(digests, 110)}\n")
