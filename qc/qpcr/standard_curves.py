"""Standard curves: least squares of Cq on log10 quantity, over wells, as the vendors fit them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import msgspec
import numpy as np

from qc.qpcr.replicates import Replicates


class CurvePoint(msgspec.Struct, frozen=True, gc=False):
    well: str
    quantity: float
    cq: float


class StandardCurve(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """The fitted standard curve of one target on one plate."""

    plate: str
    target: str
    points: tuple[CurvePoint, ...]
    slope: float  # cycles per tenfold increase in quantity
    intercept: float
    r2: float
    efficiency: float  # percent; 0 where more template does not make the Cq earlier
    log_span: float  # the quantities' span, in powers of ten
    residual_sd: float | None  # cycles; None for two wells
    log_mean: float  # of the wells' log10 quantities
    log_sum_of_squares: float  # of their deviations from `log_mean`

    @cached_property
    def standards(self) -> frozenset[tuple[float, float]]:
        """Its points as in `VendorQuantity.standards`."""
        return frozenset((point.quantity, point.cq) for point in self.points)

    @cached_property
    def _cq_resolution(self) -> float:
        # 0.002 also covers Applied Biosystems' four decimals of the slope and the intercept.
        return 0.01 if all(round(point.cq, 2) == point.cq for point in self.points) else 0.002

    def compute_rounding_error(self, log_quantity: float) -> float:
        """Return the error, in log10, that an export's rounding of Cq gives at `log_quantity`."""
        sd = math.sqrt(self.log_sum_of_squares / len(self.points))
        return self._cq_resolution * max(1, abs(log_quantity - self.log_mean) / sd) / -self.slope

    def compute_standard_error(self, log_quantity: float) -> float:
        """Return the error, in log10, that the fit adds to a quantity read at `log_quantity`."""
        distance = (log_quantity - self.log_mean) ** 2 / self.log_sum_of_squares
        return (self.residual_sd or 0) / -self.slope * math.sqrt(1 / len(self.points) + distance)


def fit_standard_curves(standards: Iterable[Replicates]) -> tuple[StandardCurve, ...]:
    """Fit Cq = intercept + slope * log10(quantity) for each plate and target.

    The fit is ordinary least squares over individual wells. Efficiency in percent is 100 *
    (10^(-1 / slope) - 1), or 0 if the slope is not below -0.1.

    Parameters
    ----------
    standards : Iterable[Replicates]
        Replicate groups of standards. Those without a target or a positive quantity are
        ignored.

    Returns
    -------
    tuple[StandardCurve, ...]
        One curve per plate and target that has a Cq at two or more quantities.
    """
    series: dict[tuple[str, str], list[CurvePoint]] = defaultdict(list)
    for group in standards:
        quantity = group.wells[0].quantity
        if group.target and quantity is not None and quantity > 0:
            series[group.plate, group.target] += [
                CurvePoint(well, quantity, cq)
                for well, cq in zip(group.used, group.cqs, strict=True)
            ]
    return tuple(
        _fit_curve(plate, target, points)
        for (plate, target), points in series.items()
        if len({point.quantity for point in points}) > 1
    )


def _fit_curve(plate: str, target: str, points: list[CurvePoint]) -> StandardCurve:
    log_quantities = np.log10([point.quantity for point in points])
    cqs = np.array([point.cq for point in points])
    x, y = log_quantities - log_quantities.mean(), cqs - cqs.mean()
    slope = float(x @ y / (x @ x))
    residuals, df = y - slope * x, len(points) - 2
    return StandardCurve(
        plate=plate,
        target=target,
        points=tuple(points),
        slope=slope,
        intercept=float(cqs.mean() - slope * log_quantities.mean()),
        r2=float(slope * (x @ y) / (y @ y)) if y.any() else 0.0,
        # A slope this near zero is no amplification either, and its power would overflow.
        efficiency=100 * (math.pow(10, -1 / slope) - 1) if slope < -0.1 else 0.0,
        log_span=float(np.ptp(log_quantities)),
        residual_sd=math.sqrt(residuals @ residuals / df) if df else None,
        log_mean=float(log_quantities.mean()),
        log_sum_of_squares=float(x @ x),
    )
