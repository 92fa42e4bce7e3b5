"""Which warnings reach the caller."""

import warnings

from rasterio.errors import NotGeoreferencedWarning

from rsisod.progress import reporting


def test_rasterio_does_not_remark_on_a_mask_in_memory_and_other_warnings_pass(recwarn):
    remark = "Dataset has no geotransform, gcps, or rpcs."
    with reporting(None):
        warnings.warn_explicit(remark, NotGeoreferencedWarning, "a.py", 1, "rasterio.features")
        warnings.warn("a scene was left out", stacklevel=1)
    assert [str(each.message) for each in recwarn] == ["a scene was left out"]
