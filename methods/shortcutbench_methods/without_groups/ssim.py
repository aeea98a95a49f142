"""Multi-scale structural similarity (Wang, Simoncelli and Bovik, 2003)."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d

SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
WINDOW, WINDOW_DEVIATION = 11, 1.5
LUMINANCE_FLOOR, CONTRAST_FLOOR = 0.01**2, 0.03**2


def ms_ssim(first: Tensor, second: Tensor) -> Tensor:
    """From 0 to 1 for each pair of images, of shape (examples, channels, height, width).

    Pixels run from 0 to 1. Small images use only the scales at which the window fits, and those
    under 11 px a smaller window.
    """
    side = min(first.shape[2:])
    scales = max(1, sum(side >> scale >= WINDOW for scale in range(len(SCALE_WEIGHTS))))
    weights = first.new_tensor(SCALE_WEIGHTS[:scales])
    offsets = torch.arange(min(WINDOW, side)).to(first)
    window = (-((offsets - offsets.mean()) ** 2) / (2 * WINDOW_DEVIATION**2)).softmax(0)
    factors = []
    for _ in range(scales - 1):
        factors.append(_compare(first, second, window)[1].mean((2, 3)))
        first, second = avg_pool2d(first, 2), avg_pool2d(second, 2)
    luminance, structure = _compare(first, second, window)
    factors.append((luminance * structure).mean((2, 3)))
    # Opposed images give negative factors, which have no fractional power.
    return (torch.stack(factors, -1).clamp(min=1e-6) ** (weights / weights.sum())).prod(-1).mean(1)


def _compare(x: Tensor, y: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
    """Maps of the agreement in local brightness, and in local contrast and structure."""
    moments = torch.cat([x, y, x * y, x * x + y * y], dim=1)
    channels = moments.shape[1]
    for kernel in (window[:, None], window[None, :]):
        moments = conv2d(moments, kernel.repeat(channels, 1, 1, 1), groups=channels)
    mean_x, mean_y, mean_product, mean_squares = moments.chunk(4, dim=1)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = mean_product - product, mean_squares - squares
    return (
        (2 * product + LUMINANCE_FLOOR) / (squares + LUMINANCE_FLOOR),
        (2 * covariance + CONTRAST_FLOOR) / (variances + CONTRAST_FLOOR),
    )
