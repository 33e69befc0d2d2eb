"""Embedding of figures in HTML pages."""

import base64
import io
import warnings

from matplotlib.figure import Figure


def encode_data_url(figure: Figure) -> str:
    """Encode a figure for the `src` attribute of an image.

    Parameters
    ----------
    figure : Figure
        The Matplotlib figure.

    Returns
    -------
    str
        A data URL that contains a PNG image.
    """
    image = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # The font may lack glyphs for a user's label.
        figure.savefig(image, format="png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
