"""`calibrate`: fits the prediction's constants to the card in use."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tuner import Judge, Record, Store
from tuner.predict.cards import find_card
from tuner.predict.fitting import Timed, Times, error_factor
from tuner.predict.probes import probes
from tuner.predict.sampling import count
from tuner.sweep.recorder import Recorder
from variants import UserError, render

FOLDS = 4


def calibrate(judge: Judge, store: Store) -> Record:
    """Fits and stores the constants. The errors are of fits that each left out a quarter of the probes."""
    recorder = Recorder(judge, store)
    if not recorder.ceilings:
        raise UserError("Calibrating needs a GPU. Without one, `predict` uses published figures.")
    sources = [render(*probe, judge.arch) for probe in probes()]
    with ThreadPoolExecutor(judge.depth) as threads:
        verdicts = [judge.submit(judge.measure, source) for source in sources]
        counts = list(threads.map(count, sources))
    timed = []
    for index, verdict in enumerate(future.result() for future in verdicts):
        if not verdict.timing:
            raise UserError(
                f"A calibration kernel failed ({verdict.status}). Try `doctor`.\n{verdict.message}"
            )
        timed.append(Timed(str(index % FOLDS), counts[index], verdict.timing.time_us))
    card = find_card(judge.name, store.read(["ceilings"]))
    times = Times(card, timed)
    before, after = times.ratios(card.constants), times.left_out()
    errors = {"error_before": np.median(abs(before - 1)), "error_after": np.median(abs(after - 1))}
    details = {"kernels": len(timed), "error_factor": error_factor(after), "constants": times.fit()}
    return recorder.add("calibration", details=details | {k: round(float(v), 3) for k, v in errors.items()})
